"""How long each edge takes. Of several into one node, only the last to arrive shows that."""

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.analysis.graph.edges import FIRST_COMPETING, Edges, Link
from gputap.analysis.graph.search import Mask
from gputap.model import NULL

_LONGEST_USUAL_NS = 100_000


def find_lags(edges: Edges, time: Ints) -> tuple[Ints, Ints]:
    """Each edge's lag, and each node's decisive edge or -1.

    An edge that did not decide gets the usual lag of its kind, as far as that fits.
    """
    lag = time[edges.target]
    lag -= time[edges.source]
    decisive = np.full(len(time), -1)
    decisive[edges.target] = np.arange(len(lag))
    has_several = np.bincount(edges.target, minlength=len(time)) > 1
    rows = np.flatnonzero(has_several[edges.target] | (edges.link >= FIRST_COMPETING))
    target, link, room = edges.target[rows], edges.link[rows], lag[rows]

    least = np.full(len(time), -NULL - 1)
    takes_time = link != Link.NOTHING
    np.minimum.at(least, target[takes_time], room[takes_time])
    # Of several edges of host time into one node, as at a join, each takes what the last did.
    expected = np.where(takes_time, least[target], 0)
    competes = link >= FIRST_COMPETING
    expected[competes] = _usual(link, room, competes & (room == expected))[link[competes]]

    spare = room - expected
    least[target] = -NULL - 1
    np.minimum.at(least, target, spare)
    is_winner = spare == least[target]
    decisive[target[is_winner]] = rows[is_winner]
    lag[rows] = np.where(decisive[target] == rows, room, np.minimum(expected, room))
    return lag, decisive


def _usual(link: NDArray[np.int8], room: Ints, was_last: Mask) -> Ints:
    """By kind. Low quantiles, since any delay adds to a lag and none takes from it."""
    usual = np.zeros(len(Link), np.int64)
    for kind in np.flatnonzero(np.bincount(link[was_last])):
        shown = np.quantile(room[was_last & (link == kind)], 0.25, method="lower")
        fitting = np.quantile(room[link == kind], 0.02, method="lower")
        usual[kind] = np.clip(min(shown, fitting), 0, _LONGEST_USUAL_NS)
    return usual
