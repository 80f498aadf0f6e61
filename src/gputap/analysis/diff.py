"""What changed between two runs, and what is only noise?"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.search import groups
from gputap.model import API_CATEGORIES, NULL
from gputap.result import Result
from gputap.store.reader import ProcessTrace

LISTS = ("kernels", "copies", "api")
_STANDARD_ERRORS = 3
# Clocks and temperature move whole runs by about this much, however steady each one is.
_DRIFT = 0.01
_LEAST_SHARE = 0.01
_GROWN = ("slower", "unsure", "more calls")
_BY_COUNT = {"slower": "more calls", "faster": "fewer calls"}
_NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class Change:
    """Totals. `verdict` is slower, faster, noise, new, gone, or unsure when there is one call each.

    It is "more calls" or "fewer calls" when their number alone explains the change.
    `noise_ns` is how far the total could move by chance, if that can be told.
    """

    name: str
    before_ns: int
    after_ns: int
    before_calls: int
    after_calls: int
    noise_ns: int | None
    verdict: str

    @property
    def growth(self) -> float:
        return self.after_ns / self.before_ns - 1 if self.before_ns else math.inf


@dataclass(frozen=True)
class Diff(Result, renderer="diff"):
    """Each list has its largest changes first. `totals` has one entry for each list."""

    kernels: list[Change]
    copies: list[Change]
    api: list[Change]
    totals: list[Change]

    def regressions(self, percent: float, lists: Sequence[str] = LISTS[:2]) -> list[Change]:
        """The totals, and the names with at least 1% of their list, that grew by over `percent`."""
        found = []
        for total in (total for total in self.totals if total.name in lists):
            least = _LEAST_SHARE * total.after_ns
            found += [total, *(c for c in getattr(self, total.name) if c.after_ns >= least)]
        return [c for c in found if c.verdict in _GROWN and 100 * c.growth > percent]


def diff(before: Sequence[ProcessTrace], after: Sequence[ProcessTrace]) -> Diff:
    earlier, later = _durations(before), _durations(after)
    lists, totals = {}, []
    for key in LISTS:
        changes = [
            _change(name, earlier[key].get(name, _NONE), later[key].get(name, _NONE))
            for name in earlier[key] | later[key]
        ]
        lists[key] = sorted(changes, key=lambda c: (-abs(c.after_ns - c.before_ns), c.name))
        totals += [_total(key, changes)] if changes else []
    return Diff(**lists, totals=totals)


def _durations(processes: Sequence[ProcessTrace]) -> dict[str, dict[str, Ints]]:
    """By list and name, in the order of time."""
    found: dict[str, dict[str, list[Ints]]] = {key: defaultdict(list) for key in LISTS}
    for process in processes:
        for part in process.parts():
            calls = part.regions.take(part.in_categories(part.regions, *API_CATEGORIES))
            for key, events in zip(LISTS, (part.kernels, part.copies, calls), strict=True):
                order = np.argsort(events.start, kind="stable")
                order = order[((events.start != NULL) & (events.end >= events.start))[order]]
                durations = events.duration[order]
                for code, rows in groups(events.name[order]):
                    found[key][process.names[code]].append(durations[rows])
    return {key: {n: np.concatenate(d) for n, d in names.items()} for key, names in found.items()}


def _change(name: str, before: Ints, after: Ints) -> Change:
    totals = int(before.sum()), int(after.sum())
    change = _judged(name, totals, (len(before), len(after)), _noise(before, after))
    if change.verdict not in _BY_COUNT or len(before) == len(after):
        return change
    scaled = (before * (len(after) / len(before))).round().astype(np.int64)
    at_equal_calls = int(scaled.sum()), change.after_ns
    each = _judged(name, at_equal_calls, (len(before), len(after)), _noise(scaled, after))
    return change if each.verdict == change.verdict else _by_count(change)


def _by_count(change: Change) -> Change:
    return replace(change, verdict=_BY_COUNT[change.verdict])


def _noise(before: Ints, after: Ints) -> float | None:
    freedom = max(len(before), len(after)) - 1
    if freedom < 1:
        return None
    variance = sum(len(run) * run.var(ddof=1) for run in (before, after) if len(run) > 1)
    if len(before) == len(after):
        # One kernel often runs on many sizes. Comparing call by call takes that spread out.
        variance = min(variance, len(before) * (after - before).var(ddof=1))
    # Few calls show their spread poorly; this widens the bound about as Student's t does.
    return _STANDARD_ERRORS * (1 + 3 / freedom) * math.sqrt(variance)


def _total(name: str, changes: Sequence[Change]) -> Change:
    fields = [(c.before_ns, c.after_ns, c.before_calls, c.after_calls) for c in changes]
    before, after, before_calls, after_calls = map(sum, zip(*fields, strict=True))
    noises = [change.noise_ns for change in changes if change.noise_ns is not None]
    noise = math.hypot(*noises) if noises else None
    total = _judged(name, (before, after), (before_calls, after_calls), noise)
    verdicts = {change.verdict for change in changes}
    is_by_count = _BY_COUNT.get(total.verdict) in verdicts and total.verdict not in verdicts
    return _by_count(total) if is_by_count else total


def _judged(
    name: str, totals: tuple[int, int], calls: tuple[int, int], noise: float | None
) -> Change:
    before, after = totals
    if not all(calls):
        verdict = "gone" if calls[0] else "new"
    elif abs(after - before) <= max(noise or 0, _DRIFT * before):
        verdict = "noise"
    elif noise is None:
        verdict = "unsure"
    else:
        verdict = "slower" if after > before else "faster"
    return Change(name, *totals, *calls, None if noise is None else round(noise), verdict)
