"""Each rank's clock against the first rank's, from the ends of the collectives that they share."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gputap.analysis.ranks.digest import Digest
from gputap.analysis.ranks.matching import Communicator


class Offset(NamedTuple):
    """The true offset is within `error_ns` of `ns`."""

    error_ns: int
    ns: int


def clock_offsets(
    digests: Mapping[int, Digest], matched: Sequence[Communicator]
) -> dict[int, Offset]:
    """A rank that shares neither a collective nor a clock, even through others, has none."""
    first = min(digests)
    measured = _spread_from({first: Offset(0, 0)}, matched)
    sharing: dict[object, list[int]] = defaultdict(list)
    for rank, digest in sorted(digests.items()):
        sharing[digest.clock or rank].append(rank)
    offsets = dict(measured)
    for ranks in sharing.values():
        known = [measured[rank] for rank in ranks if rank in measured]
        low = max((offset.ns - offset.error_ns for offset in known), default=1)
        high = min((offset.ns + offset.error_ns for offset in known), default=0)
        # Containers on different machines can have one host name, and then the ranks disagree.
        if low <= high:
            middle = sorted(offset.ns for offset in known)[len(known) // 2]
            pooled = min(max(middle, low), high)
            offsets |= dict.fromkeys(ranks, Offset(max(pooled - low, high - pooled), pooled))
    return _spread_from(offsets, matched)


def _spread_from(known: Mapping[int, Offset], matched: Sequence[Communicator]) -> dict[int, Offset]:
    """Through communicators, by the route with the least error."""
    unused = dict(enumerate(matched))
    memberships: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for index, communicator in unused.items():
        for row, rank in enumerate(communicator.ranks):
            memberships[rank].append((index, row))
    offsets: dict[int, Offset] = {}
    reached = sorted((offset, rank) for rank, offset in known.items())
    while reached:
        offset, rank = heapq.heappop(reached)
        if rank in offsets:
            continue
        offsets[rank] = offset
        for index, row in memberships[rank]:
            if (found := unused.pop(index, None)) is not None:
                for other, step in zip(found.ranks, _against(found, row), strict=True):
                    if other not in known:
                        further = Offset(offset.error_ns + step.error_ns, offset.ns + step.ns)
                        heapq.heappush(reached, (further, other))
    return offsets


def _against(found: Communicator, row: int) -> list[Offset]:
    """The ranks of a collective end within its transfer time of each other."""
    apart = np.sort((found.end - found.end[row])[:, found.synchronizing], axis=1)
    count = apart.shape[1]
    estimate = apart[:, count // 2]
    # Clocks that drift, and sends that do not wait, spread the ends further.
    spread = np.sort(np.abs(apart - estimate[:, None]), axis=1)[:, count * 9 // 10]
    error = np.maximum(spread, found.transfer[found.synchronizing].min())
    return list(map(Offset, error.tolist(), estimate.tolist()))
