"""Finds rows by time or by event in files that have no index.

Recorders write rows nearly in order, so the lowest and highest value of each run of rows is enough
to skip most of a table.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints

SAMPLE_STEP = 64
_ZONE_ROWS = 2048


@dataclass(frozen=True)
class Zones:
    first_row: Ints
    last_row: Ints
    lowest: Ints
    highest: Ints
    sample: Ints
    """Every `SAMPLE_STEP`th value."""

    @classmethod
    def of(cls, chunks: Iterable[list[Ints]]) -> Self:
        """From chunks of row ids and the values of one column."""
        found = [[np.empty(0, np.int64)] * 5]
        for rows, values in chunks:
            cuts = np.arange(0, len(rows), _ZONE_ROWS)
            bounds = [
                extreme.reduceat(column, cuts)
                for column in (rows, values)
                for extreme in (np.minimum, np.maximum)
            ]
            found.append([*bounds, values[::SAMPLE_STEP].copy()])
        return cls(*map(np.concatenate, zip(*found, strict=True)))

    def between(self, low: int, high: int) -> list[tuple[int, int]]:
        """Runs of row ids that hold every value from `low` to `high`."""
        return self._runs((self.lowest <= high) & (self.highest >= low))

    def near(self, wanted: Ints) -> list[tuple[int, int]]:
        """Runs of row ids that hold every one of these sorted values."""
        below = np.searchsorted(wanted, self.lowest)
        return self._runs(below < np.searchsorted(wanted, self.highest, "right"))

    def _runs(self, chosen: NDArray[np.bool_]) -> list[tuple[int, int]]:
        edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
        firsts, lasts = self.first_row[edges[::2]], self.last_row[edges[1::2] - 1]
        return list(zip(firsts.tolist(), lasts.tolist(), strict=True))


def runs_of(rows: Ints) -> list[tuple[int, int]]:
    """Covers sorted row ids with runs. Reading across a small gap costs less than a new query."""
    gaps = np.flatnonzero(np.diff(rows) > _ZONE_ROWS)
    firsts, lasts = rows[np.append(0, gaps + 1)], rows[np.append(gaps, -1)]
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True))
