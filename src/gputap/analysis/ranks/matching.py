"""Matches each collective's kernels across ranks."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.search import Mask
from gputap.analysis.ranks.digest import Digest, Series

_FARTHEST_SHIFT = 16
_LEAST_COMPARED = 3
# A shifted match must agree this many times better than the plain one.
_CLEARLY_BETTER = 4
_WAKING_NS = 50_000
_MOST_CONTRADICTED = 0.1


@dataclass(frozen=True)
class Communicator:
    """`start` and `end` have a row for each rank and a column for each collective that all have."""

    name: str | None
    ranks: list[int]
    number: Ints
    operations: list[str]
    involves_all: Mask
    start: Ints
    end: Ints

    @property
    def telling(self) -> Mask:
        """The collectives that say most about clocks."""
        return self.involves_all if self.involves_all.any() else ~self.involves_all

    @property
    def transfer(self) -> Ints:
        """The last rank to arrive does not wait, so its kernel is the shortest."""
        shortest: Ints = np.min(self.end - self.start, axis=0)
        return shortest


def match(digests: Mapping[int, Digest]) -> tuple[list[Communicator], list[str]]:
    """The communicators whose collectives could be matched, and why others could not."""
    members: dict[str | None, dict[int, Series]] = defaultdict(dict)
    for rank, digest in sorted(digests.items()):
        for name, series in digest.series.items():
            members[name][rank] = series
    doubts, matched = [], []
    if (streams := max(digest.unnamed_streams for digest in digests.values())) > 1:
        del members[None]
        doubts.append(
            f"collectives run on {streams} streams and name no communicator, so it is ambiguous"
            " which ranks take part in each"
        )
    for name, by_rank in members.items():
        if len(by_rank) > 1:
            found = _matched(name, by_rank)
            if isinstance(found, str):
                of = "that name no communicator" if name is None else f"of communicator {name}"
                doubts.append(f"matching the collectives {of} is ambiguous: {found}")
            else:
                matched.append(found)
    return matched, doubts


def _matched(name: str | None, members: Mapping[int, Series]) -> Communicator | str:
    first = next(iter(members.values()))
    if all(series.is_numbered for series in members.values()):
        numbers = [series.number for series in members.values()]
    else:
        numbers = [np.arange(len(series)) + _shift(first, series) for series in members.values()]
    every, counts = np.unique(np.concatenate(numbers), return_counts=True)
    shared = every[counts == len(members)]
    if len(shared) == 0:
        return "no collective is in the trace of every rank"
    taken = [
        (s, np.searchsorted(n, shared)) for s, n in zip(members.values(), numbers, strict=True)
    ]
    start = np.stack([series.start[rows] for series, rows in taken])
    end = np.stack([series.end[rows] for series, rows in taken])
    operations = [first.names[code] for code in first.name[taken[0][1]].tolist()]
    found = Communicator(
        name, list(members), shared, operations, first.involves_all[taken[0][1]], start, end
    )
    if name is None:
        if any(np.any(_names_in(first, s)[rows] != first.name[taken[0][1]]) for s, rows in taken):
            return "the ranks run different ones, as with several communicators"
        if _contradicted(found) > _MOST_CONTRADICTED:
            return "they do not end together on all ranks, as with several communicators"
    return found


def _names_in(first: Series, series: Series) -> Ints:
    """The names of `series` in the codes of `first`."""
    codes = [first.names.index(name) if name in first.names else -1 for name in series.names]
    return np.array(codes, np.int64)[series.name]


def _shift(first: Series, series: Series) -> int:
    """Traces may begin at different collectives. The right match has ends a steady time apart."""
    names, spreads = _names_in(first, series), {}
    lacking = len(first) - len(series)
    for shift in sorted({*range(-_FARTHEST_SHIFT, _FARTHEST_SHIFT + 1), lacking}, key=abs):
        rows = np.arange(max(-shift, 0), min(len(series), len(first) - shift))
        is_enough = len(rows) >= max(_LEAST_COMPARED, min(len(first), len(series)) / 2)
        if is_enough and np.array_equal(names[rows], first.name[rows + shift]):
            apart = series.end[rows] - first.end[rows + shift]
            spreads[shift] = float(np.mean(np.abs(np.diff(apart))))
    best = min(spreads, key=spreads.__getitem__, default=0)
    return best if spreads.get(best, 0) * _CLEARLY_BETTER < spreads.get(0, np.inf) else 0


def _contradicted(found: Communicator) -> float:
    """The largest share of a rank's collectives that do not end with the first rank's."""
    chosen = found.telling
    # From one to the next, so that a clock's offset and drift drop out.
    moved = np.abs(np.diff((found.end - found.end[0])[:, chosen], axis=1))
    transfer = found.transfer[chosen]
    is_apart = moved > np.maximum(transfer[1:], transfer[:-1]) + _WAKING_NS
    return float(is_apart.mean(axis=1).max()) if is_apart.size else 0
