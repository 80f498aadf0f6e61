"""The recording of one process image: moves its records from shared memory to its spool."""

from pathlib import Path

from gputap._native.channel import Channel, Word
from gputap.capture import proc
from gputap.capture.collect.tasks import TaskWatcher
from gputap.model import Loss
from gputap.spool.folder import Facts, Spool, State
from gputap.spool.reserve import DiskReserve
from gputap.spool.writer import SpoolWriter

WORKER_THREAD = "gputap-worker"
_MAPS_PERIOD_NS = 2 * 10**9


class Tap:
    """With no channel there is no agent, and only what is seen from outside is recorded."""

    def __init__(
        self, pid: int, channel: Channel | None, facts: Facts, folder: Path, reserve: DiskReserve
    ) -> None:
        self.pid = pid
        self.channel = channel
        self.facts = facts
        self.state = State(time_ns=facts.start_ns)
        self.disk_error: OSError | None = None
        self.finish_asked_ns: int | None = None
        self.closed_ns: int | None = None
        self.progress_ns = 0
        """When GPU work was last issued or ended; with none, when a marker last came."""
        self.checkpoint_ns = 0
        """When the last checkpoint began."""
        self.sampled_size = 0
        self.counters_size = 0
        self.backends: set[str] = set()
        self.job_losses: list[Loss] = []
        """The collector's, in the root's tap."""
        self.has_events = False
        self._losses: list[Loss] = []
        self._agent_losses: list[Loss] = []
        self._reserve = reserve
        self._folder = folder
        self._writer: SpoolWriter | None = None
        self._early_definitions = b""
        self._maps_read_ns = 0
        self._has_worker = True
        stat = proc.Stat.read(pid)
        self._start_ns = stat.start_ns if stat else None
        pthread_of = channel.pthread_of if channel else lambda tid: 0
        self._tasks = TaskWatcher(pid, facts.is_attached, pthread_of)

    @property
    def spool(self) -> Spool:
        return self._open().spool

    @property
    def size(self) -> int:
        return self.sampled_size + self.counters_size + (self._writer.size if self._writer else 0)

    @property
    def thread_count(self) -> int:
        return len(self._tasks.live)

    def is_alive(self) -> bool:
        stat = proc.Stat.read(self.pid)
        return stat is not None and stat.start_ns == self._start_ns and not stat.is_dead

    def has_finished(self) -> bool:
        if self.channel and self.channel[Word.FINISHED]:
            return True
        return self.finish_asked_ns is not None and not self._has_worker

    def drain(self) -> int:
        """Returns the bytes moved."""
        if self.channel is None:
            return 0
        self.channel[Word.HEARTBEAT] = (self.channel[Word.HEARTBEAT] + 1) % 2**32
        moved = 0
        for definitions, events in self.channel.drain():
            moved += len(definitions) + len(events)
            self.progress_ns = self.channel.progress_ns()
            self.has_events |= bool(events)
            # Most short descendants record nothing, and should not cost a folder each.
            if self._writer is None and not events:
                self._early_definitions += definitions
            elif self.disk_error is None:
                try:
                    self._reserve.claim(len(definitions) + len(events))
                    self._open().has_tensors = self.channel.has_tensors()
                    self._open().append(definitions, events, self.progress_ns)
                except OSError as error:
                    self._give_up(error)
        return moved

    def checkpoint(self) -> None:
        """Saves what is open now, so that a kill of the collector loses little."""
        ended = self._tasks.poll() if self.is_alive() else []
        if "pc_sampling" in self.facts.options and self._is_time_for_maps():
            files = [*self.state.mapped_files, *proc.mapped_files(self.pid)]
            self.state.mapped_files = list(dict.fromkeys(files))
        # In this order, a span that ends meanwhile is seen twice rather than never.
        self.checkpoint_ns = proc.now()
        open_spans = self.channel.open_spans() if self.channel else b""
        self.drain()
        self._agent_losses = self.channel.losses() if self.channel else []
        self.state.time_ns = self.closed_ns or proc.now()
        self.state.tasks = [vars(task) for task in self._tasks.live.values()]
        if self.sampled_size or self.counters_size:  # The samplers write without asking.
            try:
                self._reserve.claim(0)
            except OSError as error:
                self._give_up(error)
        self._gather_losses()
        try:
            self._open().checkpoint(self.state, open_spans, ended)
        except OSError as error:
            self._give_up(error)

    def end_segment(self) -> None:
        self._open().end_segment()

    def save_after_close(self) -> Spool:
        """Saves the losses and notes that have come since. Raises OSError."""
        self._gather_losses()
        writer = self._open()
        writer.close()
        writer.spool.save(self.state)
        return writer.spool

    def set_paused(self, is_paused: bool) -> None:
        self.state.gates.append([proc.now(), int(not is_paused)])
        if self.channel:
            self.channel[Word.PAUSED] = is_paused
            self.channel.ring()

    def ask_finish(self) -> None:
        if self.finish_asked_ns is not None:
            return
        self.finish_asked_ns = proc.now()
        if self.channel:
            self.channel[Word.PAUSED] = self.channel[Word.FINISH_ASKED] = 1
            self.channel.ring()
        self._has_worker = bool(self.channel and proc.threads_named(self.pid, WORKER_THREAD))

    def note(self, topic: str, text: str) -> None:
        if [topic, text] not in self.state.notes:
            self.state.notes.append([topic, text])

    def lose(self, name: str, detail: str) -> None:
        self._losses.append(Loss(name, 1, detail))

    def close(self, has_ended: bool) -> Spool | None:
        """Returns the spool, unless there is nothing for one to hold."""
        self.state.has_ended, self.state.is_complete = has_ended, True
        self.drain()
        has_spans = self.channel and (self.channel.open_spans() or self.channel.losses())
        if self._writer or has_spans or self._losses or self.facts.is_wanted_if_empty:
            self.checkpoint()
        if self.channel:
            self.channel.close()
            self.channel = None
        if self._writer is None:
            return None
        self._writer.close()
        return self._writer.spool

    def _gather_losses(self) -> None:
        losses = [*self._losses, *self._agent_losses, *self.job_losses]
        self.state.losses = [[loss.name, loss.count, loss.detail] for loss in losses]

    def _open(self) -> SpoolWriter:
        if self._writer is None:
            self._writer = SpoolWriter(self._folder, self.facts)
            self._writer.append(self._early_definitions, b"")
        return self._writer

    def _is_time_for_maps(self) -> bool:
        # Often at first, since a short program loads its libraries and is soon gone.
        age = proc.now() - self.facts.start_ns
        if proc.now() - self._maps_read_ns < min(age // 4, _MAPS_PERIOD_NS):
            return False
        self._maps_read_ns = proc.now()
        return True

    def _give_up(self, error: OSError) -> None:
        if self.disk_error is None:
            self.disk_error = error
            self.lose("recording_stopped_early", f"cannot write the spool: {error.strerror}")
            if self._writer:
                self._writer.spool.mark_write_failed()
            self.ask_finish()
