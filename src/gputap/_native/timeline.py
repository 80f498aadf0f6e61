"""Lays slices out in lanes and encodes Perfetto events (native/datapath)."""

import ctypes
import enum
import functools
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_int64, c_uint32, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputap import _native
from gputap._native.sqlite import Ints, Texts

_EVENT_BYTES = 128
_ENTRY_BYTES = 40


class EventType(enum.IntEnum):
    SLICE = 1
    INSTANT = 3
    COUNTER = 4


class FieldKind(enum.IntEnum):
    INT = 0
    REAL = 1
    TEXT = 2
    INTERNED = 3
    FLOW = 4
    COUNTER_VALUE = 5


@dataclass(frozen=True)
class Events:
    """`name` and `category` are codes of interned strings; `track` holds uuids."""

    track: Ints
    start: Ints
    end: Ints
    name: Ints
    category: Ints


@dataclass(frozen=True)
class Field:
    """Value i belongs to event `rows[i]`, or to none if that is negative, under `names[i]`."""

    kind: FieldKind
    rows: Ints
    names: Ints
    values: NDArray[Any] | Texts


class _Events(ctypes.Structure):
    _fields_ = (("numbers", c_int64 * 4), ("columns", c_void_p * 6))


class _Field(ctypes.Structure):
    _fields_ = (("kind", c_int64), ("count", c_int64), ("columns", c_void_p * 4))


@functools.cache
def _library() -> ctypes.CDLL:
    library = _native.load("datapath")
    for name, result, parameters in (
        ("lanes_new", c_void_p, ()),
        ("lanes_delete", None, (c_void_p,)),
        ("lanes_assign", None, (*[c_void_p] * 5, c_int64, c_bool, c_void_p)),
        ("encode_events", c_int64, (POINTER(_Events), POINTER(_Field), c_uint32, c_void_p)),
    ):
        function = getattr(library, f"gputap_{name}")
        function.restype, function.argtypes = result, parameters
    return library


class Lanes:
    """Spreads each track's slices over lanes in which none cross."""

    def __init__(self) -> None:
        self._handle = _library().gputap_lanes_new()
        weakref.finalize(self, _library().gputap_lanes_delete, self._handle)

    def assign(self, track: Ints, start: Ints, end: Ints, *, may_nest: bool) -> tuple[Ints, Ints]:
        """Each row's lane, and the order in which to begin the rows.

        A later call must bring later starts for the same track.
        """
        order = np.lexsort((-end, start))
        columns = _packed(len(order), track, start, end, order)
        lane = np.empty(len(order), np.int64)
        pointers = (column.ctypes.data for column in columns)
        _library().gputap_lanes_assign(
            self._handle, *pointers, len(order), may_nest, lane.ctypes.data
        )
        return lane, order


def encode_events(
    sequence: int, kind: EventType, events: Events, order: Ints, fields: Sequence[Field]
) -> memoryview:
    """Encodes the rows that `order` lists."""
    count = len(events.start)
    columns = _packed(len(order), order) + _packed(count, *vars(events).values())
    kept = [_field_columns(field, count) for field in fields]
    described = [
        _Field(field.kind, len(field.rows), tuple(column.ctypes.data for column in arrays))
        for field, arrays in zip(fields, kept, strict=True)
    ]
    room = sum(_ENTRY_BYTES * len(rows) + len(data) for rows, _, _, data in kept)
    buffer = np.empty(room + _EVENT_BYTES * count, np.uint8)
    size = _library().gputap_encode_events(
        _Events(
            (sequence, kind, count, len(order)), tuple(column.ctypes.data for column in columns)
        ),
        (_Field * len(fields))(*described),
        len(fields),
        buffer.ctypes.data,
    )
    return buffer[:size].data


def _field_columns(field: Field, events: int) -> list[NDArray[Any]]:
    if field.rows.max(initial=-1) >= events or len(field.values) != len(field.rows):
        raise ValueError("a field does not match its events")
    keys = _packed(len(field.rows), field.rows, field.names)
    if isinstance(field.values, Texts):
        return [*keys, field.values.offsets, field.values.data]
    is_real = field.kind in (FieldKind.REAL, FieldKind.COUNTER_VALUE)
    values = np.ascontiguousarray(field.values, np.float64 if is_real else np.int64)
    return [*keys, values, np.empty(0, np.uint8)]


def _packed(count: int, *columns: Ints) -> list[Ints]:
    if any(len(column) != count for column in columns):
        raise ValueError("columns differ in length")
    return [np.ascontiguousarray(column, np.int64) for column in columns]
