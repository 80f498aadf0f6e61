"""Watches one process in short recordings, and detaches between them."""

import shutil
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from gputap import _recording
from gputap._monitor.budget import Budget
from gputap.analysis.attribution.usage import gpu_usage
from gputap.analysis.memory import memory_of
from gputap.analysis.updates import ProcessUpdate, Share
from gputap.analysis.why import Verdict, why
from gputap.capture import proc
from gputap.errors import AttachError, GputapError
from gputap.ingest.finish import claim_path
from gputap.store.reader import ProcessTrace, read_database

# Each attach leaves about 0.1 MB in a CUDA program, which its tracer never frees.
MOST_WINDOWS = 500
_HISTORY, _MOST_ROWS = 60, 20


class Windows:
    def __init__(self, pid: int, budget: float) -> None:
        self._pid, self._budget = pid, Budget(budget)
        if (stat := proc.Stat.read(pid)) is None:
            raise AttachError(f"there is no process {pid}")
        self._start_ns = stat.start_ns
        self._folder = tempfile.TemporaryDirectory(prefix="gputap-top-")
        self._last: Path | None = None
        self._lock = threading.Lock()
        self._count = self._stays = 0
        self._began = time.monotonic()
        self._history: deque[int] = deque(maxlen=_HISTORY)

    def is_alive(self) -> bool:
        stat = proc.Stat.read(self._pid)
        return stat is not None and stat.start_ns == self._start_ns and not stat.is_dead

    def record(self, stop: threading.Event) -> ProcessUpdate | None:
        """None if the process has ended, or `stop` was set."""
        began, folder = time.monotonic(), Path(self._folder.name)
        try:
            with _recording.attach(self._pid, folder, name="window") as recording:
                stop.wait(self._budget.window_s)
        except GputapError:
            if self.is_alive():
                raise
            return None
        if stop.is_set() or not self.is_alive():
            return None
        with self._lock:
            self._last = recording.databases[0].replace(folder / "last.db")
        (process,) = read_database(self._last)
        verdict, info = why([process]), process.info
        recorded_s = ((info.end_ns or 0) - (info.start_ns or 0)) / 1e9
        due = max(began + self._budget.charge(process, verdict, recorded_s), time.monotonic())
        self._count += 1
        notes = [note.text for note in process.notes if note.topic == "detach"]
        stopped = self._reason_to_stop(bool(notes and verdict.gpus))
        update = ProcessUpdate(
            time.time(),
            self._pid,
            self._count,
            slowdown_percent=100 * self._budget.spent_s / (due - self._began),
            budget_percent=100 * self._budget.share,
            next_window_s=None if stopped else max(due - time.monotonic(), 0),
            stopped=stopped,
            notes=notes,
        )
        return self._with_figures(update, process, verdict)

    def save(self, directory: Path) -> Path | None:
        with self._lock:
            if self._last is None:
                return None
            path = claim_path(directory / time.strftime(f"{self._pid}-%Y%m%d-%H%M%S"), self._pid)
            return Path(shutil.copyfile(self._last, path))

    def close(self) -> None:
        with self._lock:
            self._last = None
            self._folder.cleanup()

    def _reason_to_stop(self, tracer_stays: bool) -> Literal["limit", "tracer_stays"] | None:
        """A tracer that stays costs the program between the windows too, which no budget covers."""
        self._stays = self._stays + 1 if tracer_stays and self._is_cuda() else 0
        return (
            "tracer_stays" if self._stays > 1 else "limit" if self._count >= MOST_WINDOWS else None
        )

    def _is_cuda(self) -> bool:
        return any("libcupti" in path for path in proc.mapped_files(self._pid))

    def _with_figures(
        self, update: ProcessUpdate, process: ProcessTrace, verdict: Verdict
    ) -> ProcessUpdate:
        if verdict.untraced_mean_step_ns:
            self._history.append(verdict.untraced_mean_step_ns)
        usage, line_of = gpu_usage(process), process.stacks.python_line
        total = sum(each.total_ns for each in usage)

        def shares(names: Iterable[object]) -> list[Share]:
            times, calls = Counter[str](), Counter[str]()
            for name, each in zip(names, usage, strict=True):
                if name:
                    times[str(name)] += each.total_ns
                    calls[str(name)] += each.calls
            largest = times.most_common(_MOST_ROWS)
            return [Share(name, calls[name], ns, 100 * ns / max(total, 1)) for name, ns in largest]

        update = replace(
            update,
            length_ns=verdict.length_ns,
            untraced_length_ns=verdict.untraced_length_ns,
            step_ns=verdict.untraced_mean_step_ns,
            step_history_ns=list(self._history),
            bound=verdict.bound,
            kernels=shares(each.name for each in usage),
            operators=shares(each.operator and each.operator.name for each in usage),
            lines=shares(line_of(each.stack) for each in usage),
            memory=memory_of(process)[0].gpus,
            findings=verdict.findings,
        )
        if not verdict.gpus:
            return update
        gpu = max(verdict.gpus, key=lambda gpu: gpu.busy_ns)
        idle = {cause: ns for cause, ns in gpu.idle_ns.items() if ns and cause != "overhead"}
        own = max(gpu.busy_ns + sum(idle.values()), 1)
        percents = {cause: 100 * ns / own for cause, ns in idle.items()}
        return replace(update, busy_percent=100 * gpu.busy_ns / own, idle_percents=percents)
