"""Statistics of durations by name, gathered a chunk at a time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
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


@dataclass(frozen=True)
class Moments:
    calls: int
    total: int
    least: int
    most: int
    squares: float
    """The sum of squared distances from the mean."""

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

    @staticmethod
    def sum(parts: Iterable["Tally"]) -> "Tally":
        whole = Tally()
        for part in parts:
            whole.update(part)
        return whole

    def add(self, name: str, moments: Moments) -> None:
        self.moments[name] = self.moments[name] + moments if name in self.moments else moments

    def update(self, other: "Tally") -> None:
        for name, moments in other.moments.items():
            self.add(name, moments)

    def ranked(self) -> list[tuple[str, Moments, float]]:
        """Name, moments and percent, largest first."""
        whole = sum(moments.total for moments in self.moments.values()) or 1
        ordered = sorted(self.moments.items(), key=lambda item: (-item[1].total, item[0]))
        return [(name, moments, 100 * moments.total / whole) for name, moments in ordered]

    def statistics(self) -> list[Statistic]:
        return [
            Statistic(name, m.calls, m.total, round(m.mean), m.least, m.most, round(m.stddev), part)
            for name, m, part in self.ranked()
        ]


def moments_by(durations: Ints, *keys: Ints) -> list[tuple[list[int], Moments]]:
    """For each distinct row of `keys`, the moments of its durations."""
    group, distinct = distinct_rows(*keys)
    count = len(distinct)
    calls = np.bincount(group, minlength=count)
    total, most = np.zeros((2, count), np.int64)
    least = np.full(count, np.iinfo(np.int64).max)
    for combine, result in ((np.add, total), (np.minimum, least), (np.maximum, most)):
        combine.at(result, group, durations)
    squares = np.bincount(group, (durations - (total / calls)[group]) ** 2, count)
    columns = (column.tolist() for column in (calls, total, least, most, squares))
    return [(key, Moments(*row)) for key, *row in zip(distinct, *columns, strict=True)]
