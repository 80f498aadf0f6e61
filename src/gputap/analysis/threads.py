"""Which threads were there, and when? Also what the profiler's own threads cost."""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from gputap.errors import UsageError
from gputap.model import Thread
from gputap.result import Result
from gputap.store.reader import ProcessTrace

_IDS = ("system_tid", "internal_id", "sequent_id", "pthread", "name")
_NEVER = 2**63


@dataclass(frozen=True)
class ThreadInfo:
    """One thread. A start or end that is None was not seen, and bounds nothing."""

    pid: int
    system_tid: int
    internal_id: int
    """From zero, over all the threads of its process."""
    sequent_id: int | None
    """From zero, over the program's own threads in order of creation."""
    pthread: int | None
    """Also the value of `std::thread::id` and `threading.get_ident()`."""
    name: str | None
    start_ns: int | None
    end_ns: int | None
    is_tool: bool
    parent_internal_id: int | None
    predates_recording: bool
    cpu_ns: int | None
    """Used while it was recorded."""
    host: str
    rank: int | None

    def is_valid(self, start_ns: int, end_ns: int | None = None) -> bool:
        """Whether a time, or all of an interval, lies within its life. Both ends count."""
        interval = start_ns, start_ns if end_ns is None else end_ns
        return self.clamp(*interval) == interval

    def clamp(self, start_ns: int, end_ns: int) -> tuple[int, int] | None:
        """The part of an interval that lies within its life, or None if no part does."""
        start = start_ns if self.start_ns is None else max(start_ns, self.start_ns)
        end = end_ns if self.end_ns is None else min(end_ns, self.end_ns)
        return (start, end) if start <= end else None


@dataclass(frozen=True)
class Overhead:
    """CPU time, over the threads that have it recorded."""

    tool_threads: int
    tool_cpu_ns: int
    program_cpu_ns: int


@dataclass(frozen=True)
class Threads(Result, renderer="threads"):
    threads: list[ThreadInfo]
    """By process, and then by internal id."""
    overhead: Overhead

    def __iter__(self) -> Iterator[ThreadInfo]:
        return iter(self.threads)

    def __len__(self) -> int:
        return len(self.threads)

    def find(
        self,
        *,
        system_tid: int | None = None,
        internal_id: int | None = None,
        sequent_id: int | None = None,
        pthread: int | None = None,
        name: str | None = None,
        at: int | None = None,
        pid: int | None = None,
    ) -> ThreadInfo | None:
        """The thread that has all the ids given and, with `at`, was alive at that time.

        System ids and pthread handles are reused, so several may match. That raises UsageError.
        """
        given = zip(_IDS, (system_tid, internal_id, sequent_id, pthread, name), strict=True)
        wanted = [(key, value) for key, value in given if value is not None]
        if not wanted:
            raise UsageError(f"name a thread by one of {', '.join(_IDS)}")
        fewest = min((self._by_id.get(pair, []) for pair in wanted), key=len)
        found = [
            thread
            for thread in _maybe_alive(fewest, at)
            if all(getattr(thread, key) == value for key, value in wanted)
            and pid in (None, thread.pid)
            and (at is None or thread.is_valid(at))
        ]
        if len(found) > 1:
            is_one_process = len({(thread.host, thread.pid) for thread in found}) == 1
            lacking = "a time with `at`" if at is None else "another of its ids"
            remedy = lacking if is_one_process else "`pid`, or select one rank"
            raise UsageError(f"{len(found):,} threads match; give {remedy}")
        return found[0] if found else None

    @cached_property
    def _by_id(self) -> dict[tuple[str, object], "_Holders"]:
        index: dict[tuple[str, object], _Holders] = defaultdict(list)
        for thread in sorted(self.threads, key=_start):
            end = _NEVER if thread.end_ns is None else thread.end_ns
            for key in _IDS:
                holders = index[key, getattr(thread, key)]
                holders.append((thread, max(end, holders[-1][1]) if holders else end))
        return index


_Holders = list[tuple[ThreadInfo, int]]
"""The threads that had one id, by start, each with the latest end so far."""


def _maybe_alive(holders: _Holders, at: int | None) -> list[ThreadInfo]:
    if at is not None:
        first = bisect.bisect_left(holders, at, key=lambda holder: holder[1])
        holders = holders[first : bisect.bisect_right(holders, at, key=lambda h: _start(h[0]))]
    return [thread for thread, _ in holders]


def _start(thread: ThreadInfo) -> int:
    return -_NEVER if thread.start_ns is None else thread.start_ns


def threads(processes: Sequence[ProcessTrace]) -> Threads:
    return combine(list(map(threads_of, processes)))


def threads_of(process: ProcessTrace) -> list[ThreadInfo]:
    """In a window, those that were alive in it."""
    window = process.tables.window
    ordered = sorted(process.threads.values(), key=lambda thread: thread.internal_id)
    every = (_described(process, thread) for thread in ordered)
    return [info for info in every if window is None or info.clamp(window.start_ns, window.end_ns)]


def combine(parts: Sequence[list[ThreadInfo]]) -> Threads:
    found = [thread for part in parts for thread in part]
    tools = [thread.cpu_ns or 0 for thread in found if thread.is_tool]
    own = sum(thread.cpu_ns or 0 for thread in found if not thread.is_tool)
    return Threads(found, Overhead(len(tools), sum(tools), own))


def _described(process: ProcessTrace, thread: Thread) -> ThreadInfo:
    parent = None if thread.parent is None else process.threads.get(thread.parent)
    return ThreadInfo(
        pid=process.info.pid,
        system_tid=thread.system_tid,
        internal_id=thread.internal_id,
        sequent_id=thread.sequent_id,
        pthread=thread.pthread,
        name=thread.name,
        start_ns=thread.start_ns,
        end_ns=thread.end_ns,
        is_tool=thread.is_tool,
        parent_internal_id=parent.internal_id if parent else None,
        predates_recording=thread.predates,
        cpu_ns=thread.cpu_ns,
        host=process.info.host,
        rank=process.info.rank,
    )
