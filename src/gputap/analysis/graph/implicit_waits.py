"""Where the host waited for the GPU with no synchronization: a full launch queue, or a spin."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.calls import Calls
from gputap.analysis.graph.search import Mask, groups, run_ends, run_starts
from gputap.analysis.graph.submissions import Submissions
from gputap.analysis.graph.work import Completions, GpuWork
from gputap.runtime_calls import Role
from gputap.store.columns import Regions, find_rows, pick

# The runtimes let about a thousand launches queue up, and then block the next.
_DEEP_QUEUE = 256
_NEARLY_FULL = 0.98
# How much longer than usual a blocked launch takes: behind a deep queue, and behind a full one.
_SLOW_IF_DEEP, _SLOW_IF_FULL = 4, 2.5
_LEAST_POLLS, _SHORTEST_POLLING_NS = 4, 100_000
_SHORTEST_SPIN_NS, _LONGEST_WAKE_NS = 500_000, 100_000
# The time to resume, as a share of the gap: where it happens again and again, and where once.
_PROMPT, _UNMISTAKABLE = 0.04, 0.005
_LEAST_REPEATS, _LEAST_REGULARITY = 3, 0.75
_HOST_FUNCTION = re.compile("LaunchHostFunc|StreamAddCallback")
_LONGEST_CALLBACK_NS = 1_000_000
_WAITING_FUNCTION = " block_until_ready"


@dataclass(frozen=True)
class ImplicitWaits:
    """Each `call`, a row of `Calls`, came after a wait for `work` that began at `since`."""

    call: Ints
    work: Ints
    since: Ints

    def __len__(self) -> int:
        return len(self.call)

    def take(self, rows: Mask) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def union(cls, *parts: Self) -> Self:
        """By call. The first wait that is given for a call counts."""
        columns = [np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)]
        _, first = np.unique(columns[0], return_index=True)
        return cls(*(column[first] for column in columns))


def full_queue_waits(
    calls: Calls, completions: Completions, queued: Submissions, is_waiting: Mask
) -> ImplicitWaits:
    """A slow launch behind a deep queue waited for a place in it. `is_waiting` calls are exempt."""
    work, launches = completions.work, queued.take(queued.work >= 0)
    rows = np.sort(launches.call[launches.call >= 0])
    finished = np.searchsorted(np.sort(work.end[launches.work]), calls.start[rows])
    pending = np.arange(len(rows)) + np.sum(launches.call < 0) - finished
    # A few graphs hold as much work as a deep queue of kernels.
    is_deep = pending >= np.where(calls.role[rows] == Role.GRAPH_LAUNCH, 2, _DEEP_QUEUE)
    is_blocked = is_deep & ~is_waiting[rows]
    if is_blocked.any():
        is_full = pending >= max(_NEARLY_FULL * pending.max(), _DEEP_QUEUE)
        factor = np.where(is_full, _SLOW_IF_FULL, _SLOW_IF_DEEP)
        duration = calls.end[rows] - calls.start[rows]
        for _, same in groups(calls.name[rows]):
            is_blocked[same] &= duration[same] > factor[same] * np.quantile(duration[same], 0.02)
    rows = rows[is_blocked]
    found = ImplicitWaits(rows, completions.last_by(calls.end[rows], rows), calls.start[rows])
    return found.take(pick(work.end, found.work) > found.since)


def polling_waits(calls: Calls, completions: Completions, previous: Ints) -> ImplicitWaits:
    """A loop of queries that stops just after work ends. `call` is its last query."""
    polls = calls.having(Role.QUERY)
    polls = polls[np.argsort(calls.thread[polls], kind="stable")]
    is_interrupted = previous[polls] != np.roll(polls, 1)
    loop = (np.cumsum(is_interrupted), calls.event[polls], calls.stream[polls])
    first, last = np.flatnonzero(run_starts(*loop)), np.flatnonzero(run_ends(*loop))
    is_long = calls.end[polls[last]] - calls.start[polls[first]] >= _SHORTEST_POLLING_NS
    is_long &= last - first + 1 >= _LEAST_POLLS
    first, last = polls[first[is_long]], polls[last[is_long]]
    found = ImplicitWaits(last, completions.last_by(calls.end[last], first), calls.start[first])
    # A query may still fail when the work has only just ended.
    return found.take(
        pick(completions.work.end, found.work) > calls.start[previous[previous[last]]]
    )


def spin_waits(calls: Calls, completions: Completions, previous: Ints) -> ImplicitWaits:
    """A silent thread that resumes just as work ends was watching a flag that the work sets.

    On a busy GPU some work has always just ended. So the thread must resume after nearly every
    kernel of that name, or else at once after the last work that was issued.
    """
    work = completions.work
    rows = np.flatnonzero(
        (previous >= 0) & (calls.start - calls.end[previous] >= _SHORTEST_SPIN_NS)
    )
    ended = completions.last_by(calls.start[rows], rows)
    rows, ended = rows[ended >= 0], ended[ended >= 0]
    since = calls.end[previous[rows]]
    delay, gap = calls.start[rows] - work.end[ended], calls.start[rows] - since
    is_prompt = (delay <= _LONGEST_WAKE_NS) & (delay <= _PROMPT * gap)
    # Work that another thread issued during the gap shows a wait for that thread.
    is_prompt &= (work.call[ended] >= 0) & (work.call[ended] <= previous[rows])

    instances = np.bincount(work.name)
    resumed = np.bincount(work.name[np.unique(ended[is_prompt])], minlength=len(instances))
    is_signal = (resumed >= _LEAST_REPEATS) & (resumed >= _LEAST_REGULARITY * instances)
    is_alone = _is_last_issued(work, ended, rows) & (delay <= _UNMISTAKABLE * gap)
    return ImplicitWaits(rows, ended, since).take(
        is_prompt & (is_signal[work.name[ended]] | is_alone)
    )


def callback_waits(
    calls: Calls, completions: Completions, previous: Ints, names: Sequence[str]
) -> ImplicitWaits:
    """XLA queues a host function after its work, and sleeps until that function wakes it.

    A thread is taken to do so if it mostly resumes soon after the last work that was issued.
    """
    work = completions.work
    codes = [code for code in np.unique(calls.name) if _HOST_FUNCTION.search(names[code])]
    rows = np.flatnonzero((previous >= 0) & np.isin(calls.name[previous], codes))
    rows = rows[calls.start[rows] - calls.end[previous[rows]] >= _SHORTEST_SPIN_NS]
    found = ImplicitWaits(
        rows, completions.last_by(calls.start[rows], rows), calls.end[previous[rows]]
    )
    found = found.take(found.work >= 0)
    resumed = calls.start[found.call]
    longest = np.minimum(_LONGEST_CALLBACK_NS, (resumed - found.since) // 2)
    is_prompt = resumed - work.end[found.work] <= longest
    is_prompt &= _is_last_issued(work, found.work, found.call)
    return found.take(is_prompt & (is_prompt.sum() >= max(_LEAST_REPEATS, len(rows) / 2)))


def named_waits(
    calls: Calls, completions: Completions, previous: Ints, ranges: Regions, names: Sequence[str]
) -> ImplicitWaits:
    """JAX's own traces have no call for a wait, but have the Python frame that made it."""
    codes = [code for code in np.unique(ranges.name) if names[code].endswith(_WAITING_FUNCTION)]
    waits = ranges.take(np.isin(ranges.name, codes))
    rows = np.full(len(waits), -1)
    for thread, own in groups(find_rows(calls.threads, waits.thread)):
        later = np.flatnonzero(calls.thread == thread)
        rows[own] = np.append(later, -1)[np.searchsorted(calls.start[later], waits.end[own])]
    ended = completions.last_by(waits.end, rows)
    since = np.maximum(waits.start, pick(calls.end, pick(previous, rows, -1)))
    waited = (rows >= 0) & (pick(completions.work.end, ended) > since)
    return ImplicitWaits(rows, ended, since).take(waited)


def _is_last_issued(work: GpuWork, rows: Ints, before: Ints) -> Mask:
    """Whether no call between each row's launch and the call `before` issued any work."""
    launches = np.sort(work.call)
    following = np.searchsorted(launches, work.call[rows], "right")
    is_last: Mask = following == np.searchsorted(launches, before)
    return is_last
