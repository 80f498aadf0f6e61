"""Samples the stacks of the processes' threads. The work is done in native/sampler."""

import os
import threading

from gputap._native.sampler import Sampler
from gputap.capture.collect.tap import Tap
from gputap.capture.permissions.perf_events import KERNEL_REMEDY, why_refused

_PERIOD_S = 0.02


class CpuObserver:
    def __init__(self, hertz: float, window: float | None, is_delayed: bool) -> None:
        self._sampler = Sampler(hertz, window)
        self._is_delayed = is_delayed
        self._waiting: set[Tap] = set()
        self._sampled: set[Tap] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._follow, name="gputap-cpu", daemon=True).start()

    def watch(self, tap: Tap) -> None:
        try:
            _ = tap.spool
        except OSError as error:
            tap.lose("cpu_samples", f"cannot write the spool: {error.strerror}")
            return
        if self._sampler.refusal:
            cause, remedy = why_refused(self._sampler.refusal)
            tap.note(
                "cpu_sampling",
                f"perf events are refused ({cause}), so running threads have Python stacks but no"
                f" native ones; {remedy}",
            )
        elif not self._sampler.sees_kernel:
            tap.note("cpu_sampling", f"CPU samples leave out time in the kernel; {KERNEL_REMEDY}")
        with self._lock:
            self._waiting.add(tap)
            self._begin_due()

    def unwatch(self, tap: Tap) -> None:
        with self._lock:
            self._waiting.discard(tap)
            if tap not in self._sampled:
                return
            self._sampled.remove(tap)
            has_run, error = self._sampler.unwatch(tap.pid)
        if error:
            tap.lose("cpu_samples", f"cannot write the spool: {os.strerror(error)}")
        # A script's shells, which only wait, should not get a database each.
        if not (has_run or tap.facts.is_wanted_if_empty or tap.facts.is_attached):
            for path in tap.spool.cpu_segments():
                path.unlink()

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._sampler.close()

    def _begin_due(self) -> None:
        for tap in [tap for tap in self._waiting if tap.state.gates or not self._is_delayed]:
            self._sampler.watch(tap.pid, tap.spool.path)
            self._waiting.remove(tap)
            self._sampled.add(tap)

    def _follow(self) -> None:
        while not self._closed.wait(_PERIOD_S if self._waiting else 5 * _PERIOD_S):
            with self._lock:
                self._begin_due()
                for tap in self._sampled:
                    tap.sampled_size = self._sampler.size(tap.pid)
