"""Tells the threads that drive the GPU from those that only poll it or mostly sleep.

A trace shows a sleeping thread as it shows a computing one: as a gap between calls. Taken for host
code, the gaps of a watchdog would bound every replay.
"""

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.calls import Calls, roles_by_name
from gputap.analysis.graph.search import Mask, run_ends
from gputap.analysis.graph.work import GpuWork
from gputap.model import NULL
from gputap.runtime_calls import COPIES, HOST_SYNCS, LAUNCHES, Role
from gputap.store.columns import Regions
from gputap.store.reader import ProcessTrace

SILENCE_NS = 1_000_000
"""A thread that makes no call for this long may be blocked or asleep."""

_ORDERS_WORK = (*LAUNCHES, *COPIES, *HOST_SYNCS, Role.RECORD, Role.STREAM_WAIT)
# A background thread's GPU time, as a share of the busiest thread's: without kernels, and with.
_MOST_COPYING, _MOST_COMPUTING = 0.05, 0.01
_LEAST_SILENT = 0.9


def polling_threads(process: ProcessTrace, calls: Regions) -> Ints:
    """The rocpd_info_thread rows of threads that query events or streams and issue no work."""
    role = roles_by_name(process, calls.name)[calls.name]
    active = np.unique(calls.thread[np.isin(role, _ORDERS_WORK)])
    if len(active) == 0:
        return active
    polling = np.setdiff1d(calls.thread[role == Role.QUERY], active)
    return polling[~is_main_thread(process, polling)]


def is_main_thread(process: ProcessTrace, threads: Ints) -> Mask:
    rows = [row for row, thread in process.threads.items() if thread.system_tid == process.info.pid]
    return np.isin(threads, rows)


def previous_calls(calls: Calls) -> Ints:
    """The call before each on its thread, or -1."""
    by_thread = np.argsort(calls.thread, kind="stable")
    is_last = run_ends(calls.thread[by_thread])
    previous = np.full(len(calls), -1)
    previous[by_thread[1:]] = np.where(is_last[:-1], -1, by_thread[:-1])
    return previous


def background_threads(process: ProcessTrace, calls: Calls, work: GpuWork, previous: Ints) -> Mask:
    """For each thread, whether it only accompanies the others, as a monitor or a prefetcher does.

    Such a thread gives the GPU next to nothing to do, and stops within a period of the others.
    """
    count = len(calls.threads)
    launched = np.flatnonzero(work.call >= 0)
    if count < 2 or len(launched) == 0:
        return np.zeros(count, bool)
    thread = calls.thread[work.call[launched]]
    gpu_ns = np.bincount(thread, work.duration[launched], count)
    has_kernels = np.bincount(thread, work.is_kernel[launched], count) > 0
    gap = np.where(previous >= 0, calls.start - calls.end[previous], 0)
    life = np.bincount(calls.thread, gap + calls.end - calls.start, count)
    is_sleeper = np.bincount(calls.thread, gap * (gap >= SILENCE_NS), count) > _LEAST_SILENT * life
    is_sleeper &= ~is_main_thread(process, calls.threads)
    is_minor: Mask = gpu_ns < gpu_ns.max() * np.where(
        has_kernels, _MOST_COMPUTING * is_sleeper, _MOST_COPYING
    )

    last, period = np.full(count, NULL), np.zeros(count, np.int64)
    np.maximum.at(last, calls.thread, calls.end)
    others_end = max(last[~is_minor].max(), work.end[launched[~is_minor[thread]]].max())
    np.maximum.at(period, calls.thread, np.where(calls.start <= others_end, gap, 0))
    is_minor &= last - others_end <= 2 * period
    return is_minor
