"""A process's kernels as one sequence, each with what the CPU did before it launched it."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.model import API_CATEGORIES, NULL
from gputap.progress import progress
from gputap.store.columns import look_up, pick
from gputap.store.reader import ProcessTrace

_BLOCKING_CALL = re.compile(r"(Stream|Event|Device|Ctx|Thread)Synchronize|Memcpy(?!\w*Async)")
# A launch queue holds a few thousand kernels, so a kernel's launch is in one of the last parts.
_PARTS_OF_CALLS = 4


@dataclass(frozen=True)
class Launches:
    """Kernels by start. `launch` is the correlation id, which a graph's nodes share, or 0."""

    name: Ints
    gpu: Ints
    launch: Ints
    start: Ints
    end: Ints
    launched: Ints
    """When its launch call began, or NULL."""
    synchronized: Ints
    """When the last blocking call before its launch returned, or NULL."""

    def __len__(self) -> int:
        return len(self.start)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, pieces: Iterable[Self]) -> Self:
        pieces, empty = list(pieces), np.empty(0, np.int64)
        names = (field.name for field in fields(cls))
        return cls(*(np.concatenate([empty, *(vars(p)[name] for p in pieces)]) for name in names))

    @property
    def follows_wait(self) -> NDArray[np.bool_]:
        """Whether the CPU waited for the GPU between the previous launch and this one."""
        return self.synchronized > np.append(NULL, self.launched[:-1])

    @property
    def idle_before(self) -> Ints:
        """How long no kernel had run when each was launched, or began if no launch is known."""
        until = (
            self.start if np.all(self.launched == NULL) else np.minimum(self.launched, self.start)
        )
        since = np.append(self.start[:1], np.maximum.accumulate(self.end)[:-1])
        return np.maximum(until, since) - since

    @property
    def opens_graph(self) -> NDArray[np.bool_]:
        """The first kernel of each launch that ran several."""
        is_same = (self.launch[1:] == self.launch[:-1]) & (self.launch[1:] > 0)
        opens = np.zeros(len(self), bool)
        opens[:-1] = is_same
        opens[1:] &= ~is_same
        return opens


def parts_with_progress(process: ProcessTrace) -> Iterator[ProcessTrace]:
    with progress("finding steps", sum(1 for _ in process.parts())) as task:
        for part in process.parts():
            yield part
            task.advance()


def read_launches(parts: Iterable[ProcessTrace]) -> Iterator[Launches]:
    """One piece for each of these consecutive parts of a process."""
    calls: deque[Ints] = deque(maxlen=_PARTS_OF_CALLS)
    waits: deque[Ints] = deque(maxlen=_PARTS_OF_CALLS)
    for part in parts:
        regions = part.regions
        made = regions.take(part.in_categories(regions, *API_CATEGORIES) & regions.is_timed)
        calls.append(np.stack([made.stack_id, made.start])[:, made.stack_id > 0])
        codes = np.flatnonzero(np.bincount(made.name)).tolist()
        blocking = [code for code in codes if _BLOCKING_CALL.search(part.names[code])]
        waits.append(made.end[np.isin(made.name, blocking)])

        kernels = part.kernels.take(part.kernels.is_timed)
        kernels = kernels.take(np.argsort(kernels.start, kind="stable"))
        ids, starts = np.concatenate(calls, axis=1)
        launched, returns = look_up(ids, starts, kernels.stack_id), np.sort(np.concatenate(waits))
        yield Launches(
            *(kernels.name, kernels.agent, kernels.stack_id, kernels.start, kernels.end),
            launched,
            pick(returns, np.searchsorted(returns, launched, "right") - 1),
        )
