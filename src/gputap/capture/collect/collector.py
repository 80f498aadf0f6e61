"""Drives the taps of one recording: drains them, and starts and stops them on time."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from gputap import _native
from gputap._native.channel import Buffers, Channel, agent_version
from gputap.capture import proc, runtimes
from gputap.capture.collect import facts
from gputap.capture.collect.observers import start_observers
from gputap.capture.collect.tap import Tap
from gputap.capture.options import RecordOptions
from gputap.errors import RecordingError
from gputap.model import format_size
from gputap.spool.folder import Spool

_CHECKPOINT_NS = 250_000_000
_FINISH_WAIT_NS = 8 * 10**9
_BUSY_BYTES = 64 << 10
_BUSY_PAUSE_S, _IDLE_PAUSE_S = 0.001, 0.01

Say = Callable[[str], None]


class Collector:
    def __init__(self, folder: Path, name: str, options: RecordOptions, say: Say) -> None:
        self.options = options
        self.taps: dict[int, Tap] = {}
        self.spools: list[Spool] = []
        self.has_stopped = False
        self.say = say
        self._folder, self._name = _usable(folder), name
        self._buffers = Buffers()
        self._observers = start_observers(options)
        self._closed_size = 0
        self._is_delayed = bool(options.delay)
        self._started_ns: int | None = None
        self._checkpoint_ns = proc.now()
        for warning in runtimes.warnings(options):
            say(warning)

    @property
    def size(self) -> int:
        return self._closed_size + sum(tap.size for tap in self.taps.values())

    @property
    def elapsed(self) -> float:
        return 0.0 if self._started_ns is None else (proc.now() - self._started_ns) / 1e9

    def start_clock(self) -> None:
        self._started_ns = proc.now()

    def add(self, pid: int, memory: int | None, *, is_attached: bool, is_root: bool) -> Tap:
        """`memory` is the agent's descriptor, which the caller closes."""
        if memory is not None and (version := agent_version(memory)) != _native.version():
            raise RecordingError(
                f"process {pid} has the agent of gputap {version}, and this is {_native.version()};"
                " use that version, or restart the process"
            )
        channel = None if memory is None else Channel(memory, self._buffers)
        if pid in self.taps:  # It has called exec.
            self.taps[pid].facts.is_wanted_if_empty = False
            self._close(self.taps[pid], has_ended=True)
        described = facts.describe(pid, self._name, self.options, is_attached)
        described.is_wanted_if_empty = is_root
        tap = self.taps[pid] = Tap(pid, channel, described, self._folder)
        if self.has_stopped:
            tap.ask_finish()
            return tap
        if self.options.delay and not self._is_delayed:
            tap.set_paused(False)
        for observer in self._observers:
            observer.watch(tap)
        return tap

    def step(self) -> float:
        """Returns how long the caller may sleep."""
        moved = sum(tap.drain() for tap in self.taps.values())
        self._follow_limits()
        is_due = proc.now() >= self._checkpoint_ns
        for tap in list(self.taps.values()):
            if tap.has_finished() or self._is_overdue(tap):
                self._close(tap, has_ended=False)
            elif is_due and not tap.is_alive():
                self._close(tap, has_ended=True)
            elif is_due and proc.now() - tap.facts.start_ns > _CHECKPOINT_NS // 2:
                tap.checkpoint()
        if is_due:
            self._checkpoint_ns = proc.now() + _CHECKPOINT_NS
        return _BUSY_PAUSE_S if moved > _BUSY_BYTES else _IDLE_PAUSE_S

    def stop(self) -> None:
        self.has_stopped = True
        for tap in list(self.taps.values()):
            if not tap.is_alive():
                self._close(tap, has_ended=True)
            elif tap.finish_asked_ns is None:
                tap.checkpoint()
                tap.ask_finish()

    def finish(self) -> list[Spool]:
        """Lets go of every process, within a deadline."""
        self.stop()
        while self.taps:
            time.sleep(min(self.step(), _BUSY_PAUSE_S))
        for observer in self._observers:
            observer.close()
        return self.spools

    def _follow_limits(self) -> None:
        options = self.options
        if self.has_stopped or self._started_ns is None:
            return
        if self._is_delayed and self.elapsed >= options.delay:
            self._is_delayed = False
            for tap in self.taps.values():
                tap.set_paused(False)
        if options.duration is not None and self.elapsed >= options.delay + options.duration:
            self.stop()
        elif options.max_size is not None and self.size >= options.max_size:
            # First, so that the note is never saved while the recording still runs.
            self.stop()
            for tap in self.taps.values():
                tap.note("limit", f"stopped at the size limit of {format_size(options.max_size)}")

    def _is_overdue(self, tap: Tap) -> bool:
        if tap.finish_asked_ns is None or proc.now() - tap.finish_asked_ns < _FINISH_WAIT_NS:
            return False
        tap.lose(
            "detach_pending",
            "gputap's worker did not answer: the process is stopped, or the GPU runtime holds the"
            " worker until running work ends. The detach completes by itself after that",
        )
        return True

    def _close(self, tap: Tap, has_ended: bool) -> None:
        del self.taps[tap.pid]
        for observer in self._observers:
            observer.unwatch(tap)
        spool = tap.close(has_ended)
        self._closed_size += tap.size
        if tap.disk_error:
            self.say(f"the recording of process {tap.pid} stopped early: {tap.disk_error}")
        if spool and (tap.facts.is_wanted_if_empty or spool.has_data()):
            self.spools.append(spool)
        elif spool:
            spool.remove()


def _usable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RecordingError(f"cannot make the folder {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK | os.X_OK):
        raise RecordingError(f"cannot write in {folder}; choose another folder with -d")
    return folder.absolute()
