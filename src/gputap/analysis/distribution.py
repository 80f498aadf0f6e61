"""Percentiles of any number of durations, in bounded memory."""

import math
from collections.abc import Callable

import numpy as np

from gputap._native.sqlite import Ints

_MOST_EXACT = 100_000
# A bucket is a float's exponent and first 10 bits, so its width is under 0.1% of its values.
_DROPPED_BITS = 52 - 10
_FIRST_BUCKET = int(np.float64(1).view(np.int64)) >> _DROPPED_BITS


class Distribution:
    """Exact up to 100,000 durations. Past that it is a histogram, and within 0.05%.

    The result does not depend on the order in which the parts were added.
    """

    def __init__(self) -> None:
        self._durations: list[Ints] = []
        self._size = 0
        self._histogram: Ints | None = None

    def add(self, durations: Ints) -> None:
        self._durations.append(durations)
        self._size += len(durations)
        if self._size > _MOST_EXACT:
            self._move_to_histogram()

    def update(self, other: "Distribution") -> None:
        if other._histogram is not None:
            self._count(other._histogram)
        for durations in other._durations:
            self.add(durations)

    def percentiles(self, *percents: float) -> list[float]:
        """Interpolated between the two nearest durations, as by `numpy.percentile`."""
        if self._histogram is None:
            ordered = np.sort(np.concatenate(self._durations))
            return [_interpolated(ordered.item, len(ordered), percent) for percent in percents]
        self._move_to_histogram()
        ends = np.cumsum(self._histogram)

        def at(rank: int) -> int:
            return _middle(int(np.searchsorted(ends, rank, "right")))

        return [_interpolated(at, int(ends[-1]), percent) for percent in percents]

    def _move_to_histogram(self) -> None:
        if self._durations:
            # Adding one gives zero a bucket next to the others.
            bits = (np.concatenate(self._durations) + 1.0).view(np.int64)
            self._count(np.bincount((bits >> _DROPPED_BITS) - _FIRST_BUCKET))
            self._durations, self._size = [], 0

    def _count(self, counts: Ints) -> None:
        earlier = counts[:0] if self._histogram is None else self._histogram
        self._histogram = np.zeros(max(len(earlier), len(counts)), np.int64)
        self._histogram[: len(earlier)] += earlier
        self._histogram[: len(counts)] += counts


def _interpolated(at: Callable[[int], int], count: int, percent: float) -> float:
    place = percent / 100 * (count - 1)
    below, above = at(math.floor(place)), at(math.ceil(place))
    return below + (above - below) * (place % 1)


def _middle(bucket: int) -> int:
    bits = (2 * (bucket + _FIRST_BUCKET) + 1) << (_DROPPED_BITS - 1)
    return int(np.int64(bits).view(np.float64)) - 1
