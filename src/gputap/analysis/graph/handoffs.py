"""Finds where one thread waited for another, which no GPU call shows.

A thread that resumes just as another falls silent is taken to have waited for it. That is how a
join looks, and PyTorch's passing between its main and autograd threads.
"""

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.calls import Calls
from gputap.analysis.graph.threads import SILENCE_NS
from gputap.store.columns import pick

_CANDIDATES = 16
_LEAST_CALLS = 3
# The time to resume is at most this share of the wait, and of the other thread's silence.
_OF_WAIT, _OF_SILENCE = 0.25, 0.5


def find_handoffs(calls: Calls, previous: Ints) -> tuple[Ints, Ints]:
    """Pairs of a call, and one on another thread that waited for it to end.

    `previous` is the call before each on its thread, or -1.
    """
    has_previous = previous >= 0
    gap = np.where(has_previous, calls.start - calls.end[previous], np.inf)
    silence = np.full(len(calls), np.inf)
    silence[previous[has_previous]] = gap[has_previous]
    resumed, silent = np.flatnonzero(gap >= SILENCE_NS), np.flatnonzero(silence >= SILENCE_NS)
    silent = silent[np.argsort(calls.end[silent], kind="stable")]
    run_begins = silent
    for _ in range(_LEAST_CALLS - 1):
        run_begins = pick(previous, run_begins, -1)
    silent, run_begins = silent[run_begins >= 0], run_begins[run_begins >= 0]

    pairs = [np.empty((2, 0), np.int64)]
    latest = np.searchsorted(calls.end[silent], calls.start[resumed], "right") - 1
    has_waited = np.zeros(len(resumed), bool)
    for back in range(min(_CANDIDATES, len(silent))):
        place = np.maximum(latest - back, 0)
        other = silent[place]
        delay = calls.start[resumed] - calls.end[other]
        fits = (latest >= back) & (calls.thread[other] != calls.thread[resumed])
        fits &= (run_begins[place] > previous[resumed]) & (other < resumed)
        is_prompt = (delay <= _OF_WAIT * gap[resumed]) & (delay <= _OF_SILENCE * silence[other])
        # A join also waits for the threads that ended earlier.
        fits &= is_prompt | (has_waited & np.isinf(silence[other]))
        has_waited |= fits
        pairs.append(np.stack([other[fits], resumed[fits]]))
    ended, waited = np.concatenate(pairs, axis=1)
    return ended, waited
