"""Drives the taps of one recording: drains them, and starts and stops them on time."""

import logging
import os
import resource
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gputap import _native
from gputap._native.channel import Buffers, Channel, Word, agent_version
from gputap.capture import proc, runtimes
from gputap.capture.collect import facts
from gputap.capture.collect.flight import EndedProcesses
from gputap.capture.collect.job_losses import JobLosses
from gputap.capture.collect.observers import start_observers
from gputap.capture.collect.out_of_memory import OutOfMemorySnapshots
from gputap.capture.collect.tap import Tap
from gputap.capture.options import RecordOptions
from gputap.errors import RecordingError
from gputap.model import Loss, format_size
from gputap.spool.folder import Spool
from gputap.spool.reserve import DiskReserve

logger = logging.getLogger(__name__)

_CHECKPOINT_NS = 250_000_000
_FINISH_WAIT_NS = 8 * 10**9
_BUSY_BYTES = 64 << 10
_BUSY_PAUSE_S, _IDLE_PAUSE_S = 0.001, 0.01
# The spool's two files, and the sampler's. The rest is for sockets, /proc and imports.
_FILES_PER_PROCESS, _SPARE_FILES = 3, 128

Say = Callable[[str], None]


class Collector:
    def __init__(self, folder: Path, name: str, options: RecordOptions, say: Say) -> None:
        runtimes.check_options(options)
        self.options = options
        self.taps: dict[int, Tap] = {}
        self.spools: list[Spool] = []
        self.has_stopped = False
        self.say = say
        self._folder, self._name = _usable(folder), name
        facts.check_name(name, self._folder)
        self._reserve = DiskReserve(self._folder, lambda: self.size)
        self._root: Tap | None = None
        self._losses = JobLosses()
        self.unstored_losses: list[Loss] = []
        """After `finish`, those of `lose` that no spool could take."""
        self._ended = EndedProcesses(options.flight) if options.flight else None
        self._snapshots = OutOfMemorySnapshots(options.flight, say) if options.flight else None
        self._buffers = Buffers()
        self._observers = start_observers(options, say)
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

    def lose(self, name: str, detail: str, count: int = 1) -> None:
        """Counts a loss that has no process of its own. It is stored with the root's."""
        self._losses.add(name, detail, count)
        if self._root:
            self._root.job_losses = self._losses.totals()

    def report_failure(self, error: Exception) -> None:
        logger.info("the collector failed", exc_info=error)
        self.say(f"the recording failed; the program is not affected: {error!r}")
        self.lose("recording_stopped_early", f"the collector failed: {error!r}")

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
        if earlier := self.taps.get(pid):  # It has called exec.
            earlier.facts.is_wanted_if_empty = False
            earlier.job_losses = []
            self._close(earlier, has_ended=True)
        elif is_root and self._root:
            self._discard_if_empty(self._root.spool)
        if channel and not self._has_room():
            channel[Word.PAUSED] = channel[Word.FINISH_ASKED] = 1
            channel.close()
            raise RecordingError("gputap has reached its limit of open files; raise `ulimit -Hn`")
        logger.info("recording process %d%s", pid, "" if channel else ", with no agent")
        described = facts.describe(pid, self._name, self.options, is_attached)
        described.is_wanted_if_empty = is_root
        tap = self.taps[pid] = Tap(pid, channel, described, self._folder, self._reserve)
        if is_root:
            self._root = tap
            tap.job_losses = self._losses.totals()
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
        if self._snapshots:
            self._snapshots.step(self.taps.values())
        is_due = proc.now() >= self._checkpoint_ns
        for tap in list(self.taps.values()):
            if tap.has_finished() or self._is_overdue(tap):
                self._close(tap, has_ended=False)
            elif is_due and not tap.is_alive():
                self._close(tap, has_ended=True)
            elif is_due and proc.now() - tap.facts.start_ns > _CHECKPOINT_NS // 2:
                tap.checkpoint()
        if is_due:
            self._expire_ended_processes()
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
        """Detaches from every process, within a deadline."""
        self.stop()
        while self.taps:
            time.sleep(min(self.step(), _BUSY_PAUSE_S))
        for observer in self._observers:
            observer.close()
        if self._snapshots:
            self._snapshots.close()
        self._store_job_losses()
        return self.spools

    def _has_room(self) -> bool:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return not self.taps or len(self.taps) * _FILES_PER_PROCESS + _SPARE_FILES < limit

    def _expire_ended_processes(self) -> None:
        # After --duration or --max-size, the window no longer moves.
        if self._ended is None or self.has_stopped:
            return
        for tap in self.taps.values():
            self._ended.saw_progress(tap.progress_ns)
        for spool, size in self._ended.take_expired():
            logger.debug("deleting %s, which is older than the flight window", spool.path)
            self.spools.remove(spool)
            self._closed_size -= size
            spool.remove()

    def _store_job_losses(self) -> None:
        """Again, since the root may have ended first, or its disk been full at the time."""
        root, losses = self._root, self._losses.totals()
        if root and self._ended and (count := self._ended.expired_count):
            root.note("flight", f"deleted {count:,} processes that ended before the window")
        try:
            if root:
                if (spool := root.save_after_close()) not in self.spools:
                    self.spools.append(spool)
            elif self.spools:
                state = self.spools[0].state()
                state.losses += [[loss.name, loss.count, loss.detail] for loss in losses]
                self.spools[0].save(state)
            else:
                self.unstored_losses = losses
        except OSError:
            self.unstored_losses = losses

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

    def _discard_if_empty(self, spool: Spool) -> None:
        """A program that calls exec and ends at once can be seen dead before its next hello."""
        if spool in self.spools and not _has_data(spool):
            self.spools.remove(spool)
            spool.remove()

    def _close(self, tap: Tap, has_ended: bool) -> None:
        del self.taps[tap.pid]
        # An observer can take long to stop, and what is still open would be stretched by that.
        tap.closed_ns = proc.now()
        for observer in self._observers:
            observer.unwatch(tap)
        spool = tap.close(has_ended)
        logger.info("process %d: %d bytes, %s", tap.pid, tap.size, spool and spool.path)
        if tap.disk_error:
            cause = f"cannot write the spool: {tap.disk_error.strerror}"
            self.say(f"the recording of process {tap.pid} stopped early: {cause}")
            if tap is not self._root and not (spool and spool.has_write_failed):
                self.lose("recording_stopped_early", cause)
        if spool is None:
            return
        if not (tap.facts.is_wanted_if_empty or _has_data(spool)):
            spool.remove()
            return
        self.spools.append(spool)
        self._closed_size += tap.size
        if self._ended:
            self._ended.saw_progress(tap.progress_ns)
            if not tap.facts.is_wanted_if_empty:
                self._ended.add(spool, tap.size)


def _has_data(spool: Spool) -> bool:
    # Someone may have removed it.
    with suppress(OSError):
        return spool.has_data()
    return False


def _usable(folder: Path) -> Path:
    try:
        folder = folder.absolute()
    except FileNotFoundError:
        raise RecordingError(
            "the working directory has been removed; give -d an absolute path"
        ) from None
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RecordingError(f"cannot make the folder {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK | os.X_OK):
        raise RecordingError(f"cannot write in {folder}; choose another folder with -d")
    return folder
