"""The reader's tables: equally long numpy columns, with `model.NULL` for what is unknown.

`name` and `category` index `ProcessTrace.names`. `thread`, `agent` and `stream` are row ids of the
info tables. `stack_id` is the correlation id: GPU work has that of the call that issued it.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints, number_distinct
from gputap.model import NULL


@dataclass(frozen=True)
class Events:
    event_id: Ints
    stack_id: Ints
    name: Ints
    thread: Ints
    start: Ints
    end: Ints

    def __len__(self) -> int:
        return len(self.start)

    @property
    def duration(self) -> Ints:
        return self.end - self.start

    @property
    def is_timed(self) -> NDArray[np.bool_]:
        """False where a row ends before it starts, or lacks a time."""
        return (self.start >= 0) & (self.end >= self.start)

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows chosen by a mask or by indices."""
        return type(self)(**{f.name: getattr(self, f.name)[rows] for f in fields(self)})


@dataclass(frozen=True)
class Regions(Events):
    """Calls and marker ranges."""

    category: Ints
    parent_stack_id: Ints


@dataclass(frozen=True)
class Work(Events):
    """What ran on a GPU."""

    agent: Ints
    stream: Ints
    queue: Ints


@dataclass(frozen=True)
class Kernels(Work):
    dispatch_id: Ints


@dataclass(frozen=True)
class Copies(Work):
    """Copies and memsets. `agent` is the GPU that did it."""

    size: Ints


class SortedIndex:
    """A large table of keys and values that is asked many times. Keys may repeat."""

    def __init__(self, keys: Ints, values: Ints) -> None:
        order = np.argsort(keys, kind="stable")
        self._keys, self._values = keys[order], values[order]

    def __len__(self) -> int:
        return len(self._keys)

    def first(self, wanted: Ints) -> Ints:
        """The first value of each wanted key, or NULL."""
        low, high = self._bounds(wanted)
        return pick(self._values, np.where(low < high, low, -1))

    def every(self, wanted: Ints) -> tuple[Ints, Ints]:
        """All matches: a row of `wanted`, and a value."""
        low, high = self._bounds(wanted)
        rows = np.repeat(np.arange(len(wanted)), high - low)
        return rows, self._values[np.arange(len(rows)) + (high - np.cumsum(high - low))[rows]]

    def _bounds(self, wanted: Ints) -> tuple[Ints, Ints]:
        return np.searchsorted(self._keys, wanted), np.searchsorted(self._keys, wanted, "right")


def look_up(keys: Ints, values: Ints, wanted: Ints, missing: int = NULL) -> Ints:
    """Joins by key: the value beside each wanted key, or `missing`. `keys` need not be sorted."""
    return pick(values, find_rows(keys, wanted), missing)


def find_rows(keys: Ints, wanted: Ints) -> Ints:
    """The first row of `keys` that holds each wanted key, or -1."""
    if len(keys) == 0 or len(wanted) == 0:
        return np.full(len(wanted), -1, np.int64)
    low, high = int(keys.min()), int(keys.max())
    # Row ids are dense, and indexing is several times faster than searching.
    if low != NULL and high - low < 4 * (len(keys) + len(wanted)):
        table = np.full(high - low + 2, -1, np.int64)
        table[keys[::-1] - low] = np.arange(len(keys))[::-1]
        return table[np.where((wanted >= low) & (wanted <= high), wanted - low, -1)]
    order = np.argsort(keys, kind="stable")
    rows = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    return np.where(keys[rows] == wanted, rows, -1)


def pick(values: Ints, rows: Ints, missing: int = NULL) -> Ints:
    """`values[rows]`, with `missing` where `find_rows` found nothing."""
    if len(values) == 0:
        return np.full(len(rows), missing, np.int64)
    return np.where(rows >= 0, values[rows], missing)


def distinct_rows(*columns: Ints) -> tuple[Ints, list[list[int]]]:
    """Each row's index into a list of the distinct rows."""
    matrix = np.stack(columns, axis=1, dtype=np.int64)
    codes, first = number_distinct(np.arange(len(matrix) + 1) * 8 * len(columns), matrix)
    return codes, matrix[first].tolist()


def map_rows(function: Callable[..., int], *columns: Ints) -> Ints:
    """`function` of each row, called once for each distinct one."""
    codes, rows = distinct_rows(*columns)
    return np.array([function(*row) for row in rows], np.int64)[codes]


def known(column: Ints) -> list[int | None]:
    """As a list, with None for NULL."""
    values: list[int | None] = column.tolist()
    if column.min(initial=0) == NULL:
        return [None if value == NULL else value for value in values]
    return values
