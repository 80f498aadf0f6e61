"""Statistics of durations by name, gathered a chunk at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.distribution import Distribution
from gputap.store.columns import distinct_rows


@dataclass(frozen=True)
class Statistic:
    """`percent` is of the total of its list. `stddev_ns` is the sample's (n - 1)."""

    name: str
    calls: int
    total_ns: int
    mean_ns: int
    min_ns: int
    max_ns: int
    stddev_ns: int
    percent: float
    median_ns: int
    p99_ns: int
    """The 99th percentile."""


@dataclass(frozen=True)
class Moments:
    calls: int
    total: int
    least: int
    most: int
    squares: float
    """The sum of squared distances from the mean."""
    durations: Ints | None = field(default=None, compare=False)
    """Those of one chunk. A `Tally` moves them into its distribution."""

    @property
    def mean(self) -> float:
        return self.total / self.calls

    @property
    def stddev(self) -> float:
        return math.sqrt(self.squares / (self.calls - 1)) if self.calls > 1 else 0.0

    def __add__(self, other: "Moments") -> "Moments":
        calls = self.calls + other.calls
        between = (self.mean - other.mean) ** 2 * self.calls * other.calls / calls
        extremes = min(self.least, other.least), max(self.most, other.most)
        squares = self.squares + other.squares + between
        return Moments(calls, self.total + other.total, *extremes, squares)


class Tally:
    def __init__(self) -> None:
        self.moments: dict[str, Moments] = {}
        self._distributions: defaultdict[str, Distribution] = defaultdict(Distribution)

    @staticmethod
    def sum(parts: Iterable["Tally"]) -> "Tally":
        whole = Tally()
        for part in parts:
            whole.update(part)
        return whole

    def add(self, name: str, moments: Moments) -> None:
        if moments.durations is not None:
            self._distributions[name].add(moments.durations)
        known = self.moments.get(name)
        self.moments[name] = known + moments if known else replace(moments, durations=None)

    def update(self, other: "Tally", under: str | None = None) -> None:
        """With `under`, all of `other` goes under that one name."""
        for name, moments in other.moments.items():
            key = name if under is None else under
            self.add(key, moments)
            self._distributions[key].update(other._distributions[name])

    def ranked(self) -> list[tuple[str, Moments, float]]:
        """Name, moments and percent, largest first."""
        whole = sum(moments.total for moments in self.moments.values()) or 1
        ordered = sorted(self.moments.items(), key=lambda item: (-item[1].total, item[0]))
        return [(name, moments, 100 * moments.total / whole) for name, moments in ordered]

    def statistics(self) -> list[Statistic]:
        return [self._statistic(*row) for row in self.ranked()]

    def _statistic(self, name: str, moments: Moments, percent: float) -> Statistic:
        least, most = moments.least, moments.most
        found = [least, most] if least == most else self._distributions[name].percentiles(50, 99)
        median, p99 = (min(max(round(value), least), most) for value in found)
        times = moments.total, round(moments.mean), least, most, round(moments.stddev)
        return Statistic(name, moments.calls, *times, percent, median, p99)


def moments_by(durations: Ints, *keys: Ints) -> list[tuple[list[int], Moments]]:
    """For each distinct row of `keys`, the moments of its durations."""
    group, distinct = distinct_rows(*keys)
    if not distinct:
        return []
    # numpy sorts 16-bit keys by radix.
    order = np.argsort(group.astype(np.min_scalar_type(len(distinct))), kind="stable")
    durations, calls = durations[order], np.bincount(group)
    firsts = np.cumsum(calls) - calls
    total, least, most = (f.reduceat(durations, firsts) for f in (np.add, np.minimum, np.maximum))
    squares = np.add.reduceat((durations - np.repeat(total / calls, calls)) ** 2, firsts)
    columns = [column.tolist() for column in (calls, total, least, most, squares)]
    # Copies, so that a rare name does not keep the whole chunk alive.
    columns.append([part.copy() for part in np.split(durations, firsts[1:])])
    return [(key, Moments(*row)) for key, *row in zip(distinct, *columns, strict=True)]
