"""Whether one rank holds the others up, and with what."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.ranks.digest import Digest

# Each is how many times later than a usual rank it is, and what share of the job that costs.
_STEADILY, _AT_TIMES = (4, 0.01), (10, 0.1)
_STANDARD_ERRORS = 3
_LEAST_COLLECTIVES = 3


@dataclass(frozen=True)
class Cause:
    """What took longer on the straggler than on a usual rank, and by how much."""

    kind: str
    name: str
    extra_ns: int


def lateness(delays: Ints) -> int:
    return int(np.maximum(delays, 0).sum())


def find_straggler(delays: Mapping[int, Ints], length_ns: int) -> int | None:
    """`delays` are how long after the median rank each began each of its collectives."""
    late = {rank: lateness(its) for rank, its in delays.items()}
    if len(late) < 2:
        return None
    rank = max(late, key=late.__getitem__)
    usual = statistics.median(ns for other, ns in late.items() if other != rank)
    its = delays[rank]
    is_steady = len(its) >= _LEAST_COLLECTIVES and (
        its.mean() > _STANDARD_ERRORS * its.std(ddof=1) / np.sqrt(len(its))
    )
    times, share = _STEADILY if is_steady else _AT_TIMES
    return rank if late[rank] > max(times * usual, share * length_ns) else None


def find_cause(digests: Mapping[int, Digest], rank: int, late_ns: int) -> Cause | None:
    """The narrowest thing that explains half its lateness: a kernel before its range."""
    others = [digest.totals for other, digest in digests.items() if other != rank]
    causes = []
    for key, total in digests[rank].totals.items():
        extra = total - int(statistics.median(totals.get(key, 0) for totals in others))
        if extra >= late_ns / 2:
            causes.append((key[0] not in ("kernel", "copy"), total, Cause(*key, extra)))
    return min(causes, key=lambda cause: cause[:2])[2] if causes else None
