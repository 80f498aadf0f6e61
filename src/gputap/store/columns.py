"""The reader's tables: equally long numpy columns, with `model.NULL` for what is unknown.

`name` and `category` index `ProcessTrace.names`. `thread`, `agent` and `stream` are row ids of the
info tables. `stack_id` is the correlation id: GPU work has that of the call that issued it.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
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


def look_up(keys: Ints, values: Ints, wanted: Ints, missing: int = NULL) -> Ints:
    """Joins by key: the value beside each wanted key, or `missing`. `keys` need not be sorted."""
    if len(keys) == 0:
        return np.full(len(wanted), missing, np.int64)
    if np.any(keys[1:] < keys[:-1]):
        order = np.argsort(keys, kind="stable")
        keys, values = keys[order], values[order]
    rows = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[rows] == wanted, values[rows], missing)
