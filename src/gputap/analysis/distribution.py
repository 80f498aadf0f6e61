"""Percentiles of any number of durations, in bounded memory."""

import numpy as np

from gputap._native.sqlite import Ints

_MOST_EXACT, _MOST_PENDING = 20_000, 100_000
_SIGNIFICANT_BITS = 11


class Distribution:
    """Exact up to 20,000 distinct durations, and within 0.05% past that.

    The result does not depend on the order in which the parts were added.
    """

    def __init__(self) -> None:
        self._parts: list[tuple[Ints, Ints | None]] = []
        """Durations, and how often each occurred if that may be more than once."""
        self._size = 0
        self._is_rounded = False

    def add(self, durations: Ints, counts: Ints | None = None) -> None:
        self._parts.append((durations, counts))
        self._size += len(durations)
        if self._size > _MOST_PENDING:
            self._compact()

    def update(self, other: "Distribution") -> None:
        self._is_rounded |= other._is_rounded
        for part in other._parts:
            self.add(*part)

    def percentiles(self, *percents: float) -> list[float]:
        """Interpolated between the two nearest durations, as by `numpy.percentile`."""
        values, counts = self._compact()
        ends = np.cumsum(counts)
        place = np.array(percents) / 100 * (ends[-1] - 1)
        below = values[np.searchsorted(ends, np.floor(place), "right")]
        above = values[np.searchsorted(ends, np.ceil(place), "right")]
        return list(below + (above - below) * (place % 1))

    def _compact(self) -> tuple[Ints, Ints]:
        counted = [(values, counts) for values, counts in self._parts if counts is not None]
        if single := [values for values, counts in self._parts if counts is None]:
            counted.append(np.unique(np.concatenate(single), return_counts=True))
        values, counts = map(np.concatenate, zip(*counted, strict=True))
        if len(counted) > 1:
            values, counts = _summed(values, counts)
        self._is_rounded |= len(values) > _MOST_EXACT
        if self._is_rounded:
            values, counts = _summed(_rounded(values), counts)
        self._parts, self._size = [(values, counts)], len(values)
        return values, counts


def _summed(values: Ints, counts: Ints) -> tuple[Ints, Ints]:
    # They come as a few sorted runs, which a stable sort merges.
    order = np.argsort(values, kind="stable")
    firsts = np.flatnonzero(np.diff(values[order], prepend=-1))
    return values[order[firsts]], np.add.reduceat(counts[order], firsts)


def _rounded(values: Ints) -> Ints:
    """To the middle of a bucket whose width is a thousandth of its values, or less."""
    dropped = np.maximum(np.frexp(values)[1] - _SIGNIFICANT_BITS, 0).astype(np.int64)
    rounded: Ints = (values >> dropped << dropped) + (1 << dropped >> 1)
    return rounded
