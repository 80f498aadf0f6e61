"""What changed between two runs, step against step, and what is only noise?

Totals say little: two recordings are rarely equally long, and in equal times a slower job simply
does less.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gputap.analysis.diff.noise import Series, at_equal_cpu_speed, noise_of_means, noise_of_medians
from gputap.analysis.diff.samples import LISTS, Calls, Samples
from gputap.analysis.loss_shares import Caveats
from gputap.model import Note, is_collective_kernel
from gputap.result import Result
from gputap.store.reader import ProcessTrace

STEP, CALL = "step", "call"
# Clocks and temperature move whole runs by about this much, however steady each one is.
_DRIFT = 0.01
_LEAST_SHARE, _LARGE_SHARE_OF_STEP = 0.01, 0.05
_GROWN = ("slower", "unsure", "more calls")


@dataclass(frozen=True)
class Change:
    """`before_ns`, `after_ns` and the calls are totals. What is compared is the time `per` step or
    call, `before_each_ns` against `after_each_ns`, which `noise_ns` could part by chance.

    `verdict` is slower, faster, noise, new, gone, or unsure when each run has one value. It is
    "more calls" or "fewer calls" when their number in a step alone explains the change.
    """

    name: str
    before_ns: int
    after_ns: int
    before_calls: int
    after_calls: int
    noise_ns: int | None
    verdict: str
    per: str = CALL
    before_each_ns: float = 0
    after_each_ns: float = 0

    @property
    def growth(self) -> float:
        return self.after_each_ns / self.before_each_ns - 1 if self.before_each_ns else math.inf

    @property
    def _weight(self) -> float:
        """What the change adds to a step, or to all the calls."""
        calls = 1 if self.per == STEP else max(self.before_calls, self.after_calls)
        return (self.after_each_ns - self.before_each_ns) * calls


@dataclass(frozen=True)
class StepChange(Change):
    """`before_ns` and `after_ns` are the median steps, and the calls count steps.

    `cpu_speed_ns` of the difference came from the speed of the CPU, and is not in `after_each_ns`.
    """

    cpu_speed_ns: int = 0


@dataclass(frozen=True)
class Diff(Result, renderer="diff"):
    """Each list has its largest changes first. `totals` has one entry for each list.

    `step` is None unless both runs have steps. The losses and notes are those of both.
    """

    kernels: list[Change]
    copies: list[Change]
    api: list[Change]
    totals: list[Change]
    step: StepChange | None = None
    losses: dict[str, int] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    loss_shares: dict[str, float] = field(default_factory=dict)

    def compares(self, lists: Sequence[str]) -> bool:
        """Whether both runs have anything in these lists, of which `step` may be one."""
        totals = filter(None, (self.step, *self.totals))
        return any(c.name in lists and c.before_calls and c.after_calls for c in totals)

    def regressions(
        self, percent: float, lists: Sequence[str] = LISTS[:2], *, step: bool = True
    ) -> list[Change]:
        """The step, and what matters to it in these lists, if it grew by over `percent`."""
        found: list[Change] = [self.step] if step and self.step else []
        for total in (total for total in self.totals if total.name in lists):
            if self._total_matters(total):
                found.append(total)
            found += [c for c in getattr(self, total.name) if self._matters(c, total)]
        return [c for c in found if c.verdict in _GROWN and 100 * c.growth > percent]

    def _total_matters(self, total: Change) -> bool:
        """A collective's time is mostly its wait for other ranks, which the step shows."""
        if self.step is None:
            return True
        changes = [c for c in getattr(self, total.name) if c.per == STEP]
        added = sum(c._weight for c in changes if not is_collective_kernel(c.name))
        return added >= max(_LEAST_SHARE * self.step.before_ns, total._weight / 2)

    def _matters(self, change: Change, total: Change) -> bool:
        if self.step is None:
            return change.after_ns >= _LEAST_SHARE * total.after_ns
        if change.per != STEP or is_collective_kernel(change.name):
            return False
        is_large = change.after_each_ns >= _LARGE_SHARE_OF_STEP * self.step.after_ns
        return is_large or change._weight >= _LEAST_SHARE * self.step.before_ns


def diff(before: Sequence[ProcessTrace], after: Sequence[ProcessTrace]) -> Diff:
    runs = Samples(before), Samples(after)
    step = _step_change(runs)
    lists, totals = {}, []
    for key in LISTS:
        names = dict.fromkeys(name for run in runs for name in run.names(key))
        calls = {name: [run.calls(key, name) for run in runs] for name in names}
        changes = [_change(name, runs, its, step is not None) for name, its in calls.items()]
        lists[key] = sorted(changes, key=lambda c: (c.per != STEP, -abs(c._weight), c.name))
        if any(change.per == STEP for change in changes):
            every = [Calls.joined(its) for its in zip(*calls.values(), strict=True)]
            totals.append(_change(key, runs, every, has_steps=True))
        elif changes:
            totals.append(_total_by_call(key, changes))
    caveats = Caveats.sum(map(Caveats.of, (*before, *after)))
    kernels, copies, api = lists.values()
    return Diff(kernels, copies, api, totals, step, caveats.losses, caveats.notes, caveats.shares)


def _step_change(runs: Sequence[Samples]) -> StepChange | None:
    if not all(len(run.step_ns) for run in runs):
        return None
    slowed = at_equal_cpu_speed([run.idle_ns for run in runs], [run.pace_ns for run in runs])
    evened = [run.step_ns - ns for run, ns in zip(runs, slowed, strict=True)]
    before, after = (round(np.median(run.step_ns)) for run in runs)
    own = before + round(np.median(evened[1])) - round(np.median(evened[0]))
    noise = noise_of_medians(*evened)
    return StepChange(
        name=STEP,
        before_ns=before,
        after_ns=after,
        before_calls=len(evened[0]),
        after_calls=len(evened[1]),
        noise_ns=None if noise is None else round(noise),
        verdict=_verdict(before, own, noise),
        per=STEP,
        before_each_ns=before,
        after_each_ns=own,
        cpu_speed_ns=after - own,
    )


def _change(name: str, runs: Sequence[Samples], calls: Sequence[Calls], has_steps: bool) -> Change:
    """What no usual step runs, such as start-up and evaluation, is compared by call."""
    by_call = _compared(name, calls, CALL, *(its.duration.astype(np.float64) for its in calls))
    if not has_steps:
        return by_call
    (before, earlier), (after, later) = map(Samples.by_step, runs, calls)
    if max(np.median(before), np.median(after)) == 0:
        return by_call
    change = _compared(name, calls, STEP, before, after)
    if change.verdict == "slower" != by_call.verdict and later > earlier * (1 + _DRIFT):
        return replace(change, verdict="more calls")
    if change.verdict == "faster" != by_call.verdict and later < earlier * (1 - _DRIFT):
        return replace(change, verdict="fewer calls")
    return change


def _compared(name: str, calls: Sequence[Calls], per: str, before: Series, after: Series) -> Change:
    totals = [int(its.duration.sum()) for its in calls]
    counts = [len(its.duration) for its in calls]
    means = [float(run.mean()) if len(run) else 0.0 for run in (before, after)]
    if not all(counts):
        noise, verdict = None, "gone" if counts[0] else "new"
    else:
        noise = noise_of_means(before, after)
        verdict = _verdict(means[0], means[1], noise)
    return Change(
        *(name, totals[0], totals[1], counts[0], counts[1]),
        *(None if noise is None else round(noise), verdict, per, means[0], means[1]),
    )


def _total_by_call(name: str, changes: Sequence[Change]) -> Change:
    """Prices the first run's calls at the second's times, so that the mix of calls is the same."""
    fields = [(c.before_ns, c.after_ns, c.before_calls, c.after_calls) for c in changes]
    before, after, before_calls, after_calls = map(sum, zip(*fields, strict=True))
    shared = [change for change in changes if change.before_calls and change.after_calls]
    if not shared:
        means = before / max(before_calls, 1), after / max(after_calls, 1)
        verdict = _verdict(*means, None) if all(means) else "gone" if before_calls else "new"
        return Change(name, before, after, before_calls, after_calls, None, verdict, CALL, *means)
    count = sum(change.before_calls for change in shared)
    means = (
        sum(change.before_ns for change in shared) / count,
        sum(change.after_each_ns * change.before_calls for change in shared) / count,
    )
    noises = [c.noise_ns * c.before_calls / count for c in shared if c.noise_ns is not None]
    noise = round(math.hypot(*noises)) if noises else None
    verdict = _verdict(*means, noise)
    return Change(name, before, after, before_calls, after_calls, noise, verdict, CALL, *means)


def _verdict(before: float, after: float, noise: float | None) -> str:
    if abs(after - before) <= max(noise or 0, _DRIFT * before):
        return "noise"
    if noise is None:
        return "unsure"
    return "slower" if after > before else "faster"
