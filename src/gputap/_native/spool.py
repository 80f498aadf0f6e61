"""Finds and copies the records of a spool file (native/collector/spool.cpp)."""

import ctypes
import functools
from ctypes import c_char_p, c_int64, c_void_p

import numpy as np

from gputap import _native
from gputap._native.sqlite import Ints, Texts


@functools.cache
def _library() -> ctypes.CDLL:
    library = _native.load("collector")
    library.gputap_spool_index.restype = c_int64
    library.gputap_spool_index.argtypes = (c_char_p, c_int64, c_void_p, c_void_p, c_void_p)
    library.gputap_spool_gather.restype = None
    library.gputap_spool_gather.argtypes = (c_char_p, c_void_p, c_void_p, c_int64, c_void_p)
    return library


def index_records(data: bytes) -> tuple[Ints, Ints, Ints]:
    """The offset, kind and size of each whole record."""
    offsets = np.empty(len(data) // 8, np.int64)
    kinds, sizes = np.empty((2, len(offsets)), np.uint16)
    count = _library().gputap_spool_index(
        data, len(data), offsets.ctypes.data, kinds.ctypes.data, sizes.ctypes.data
    )
    return offsets[:count].copy(), kinds[:count].astype(np.int64), sizes[:count].astype(np.int64)


def gather(data: bytes, starts: Ints, sizes: Ints) -> Texts:
    """Runs of `data`, end to end."""
    if len(starts) and (sizes.min() < 0 or starts.min() < 0 or (starts + sizes).max() > len(data)):
        raise ValueError("a run lies outside its data")
    places = np.concatenate([[0], np.cumsum(sizes)])
    out, starts = np.empty(places[-1], np.uint8), np.ascontiguousarray(starts)
    _library().gputap_spool_gather(
        data, starts.ctypes.data, places.ctypes.data, len(starts), out.ctypes.data
    )
    return Texts(places, out)
