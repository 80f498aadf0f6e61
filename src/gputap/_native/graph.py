"""Sorts, replays and walks a dependency graph (native/datapath/graph.cpp)."""

import ctypes
import functools
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np

from gputap import _native
from gputap._native.sqlite import Ints


@functools.cache
def _library() -> ctypes.CDLL:
    library = _native.load("datapath")
    array: Any = np.ctypeslib.ndpointer(np.int64, 1, flags="C_CONTIGUOUS")
    for name, result, parameters in (
        ("sort", c_int64, (c_int64, array, array, c_int64, array)),
        ("relax", None, (array, array, c_void_p, c_int64, array)),
        ("walk", c_int64, (array, array, array, c_int64, c_int64, array)),
        ("innermost", None, (array, array, c_int64, array, c_int64, array)),
    ):
        function = getattr(library, f"gputap_graph_{name}")
        function.restype, function.argtypes = result, parameters
    return library


def sort_edges(nodes: int, source: Ints, target: Ints) -> Ints:
    """The edges, each after all that lead to its source, without those that close a cycle."""
    if any(len(ends) and not 0 <= ends.min() <= ends.max() < nodes for ends in (source, target)):
        raise ValueError("an edge names no node")
    order = np.empty(len(source), np.int64)
    count = _library().gputap_graph_sort(nodes, source, target, len(source), order)
    if count < 0:
        raise MemoryError
    return order[:count]


def relax(values: Ints, source: Ints, target: Ints, lag: Ints | None = None) -> Ints:
    """Each value raised to the largest that sorted edges bring to it. NULL brings nothing."""
    values = values.copy()
    lag = None if lag is None else np.ascontiguousarray(lag, np.int64)
    lags = None if lag is None else lag.ctypes.data
    _library().gputap_graph_relax(source, target, lags, len(source), values)
    return values


def walk_back(chosen: Ints, source: Ints, time: Ints, node: int, since: int) -> Ints:
    """The chosen edges that lead to `node`, last first, back to the time `since`."""
    path = np.empty(len(chosen), np.int64)
    return path[: _library().gputap_graph_walk(chosen, source, time, node, since, path)].copy()


def innermost(start: Ints, end: Ints, times: Ints) -> Ints:
    """For ascending times, the last-started interval open at each, or -1. Sort them by start."""
    found = np.empty(len(times), np.int64)
    _library().gputap_graph_innermost(start, end, len(start), times, len(times), found)
    return found
