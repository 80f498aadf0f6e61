"""The part of `run` that serves `gputap hang`, and runs it when the program makes no progress."""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gputap._native.channel import Channel, Word
from gputap.capture import proc
from gputap.capture.collect.collector import Collector
from gputap.capture.collect.tap import WORKER_THREAD, Tap
from gputap.capture.launch.listener import Listener
from gputap.hangs.gpu.protocol import Outcome, Reply
from gputap.model import SNAPSHOT_FOLDER, format_duration

_PROBE_TIMEOUT_NS = 10**9
# A probe forces a flush, which loses the times of work in flight. So only a program that has made
# no progress for this long is probed.
_STALL_NS = 600_000_000
_SAME_SNAPSHOT_NS = 5 * 10**9


@dataclass
class _Request:
    tap: Tap
    connection: socket.socket
    asked_ns: int
    probed_ns: int | None = None
    sequence: int = 0
    """The number of the command that asked the agent for the probe."""


class HangServer:
    """No step blocks, since the collector must keep draining the program's buffers."""

    def __init__(self, collector: Collector, listener: Listener, hang_after: float | None) -> None:
        self._collector, self._listener = collector, listener
        self._hang_after_ns = int(hang_after * 1e9) if hang_after else None
        self._open: list[_Request] = []
        self._reported: dict[int, int] = {}
        self._helpers: list[subprocess.Popen[bytes]] = []
        self._snapshot: tuple[Path, int] | None = None

    def step(self) -> None:
        while self._listener.questions:
            pid, connection = self._listener.questions.pop()
            if tap := self._collector.taps.get(pid):
                self._open.append(_Request(tap, connection, proc.now()))
            else:
                connection.close()
        self._open = [request for request in self._open if not self._advance(request)]
        self._helpers = [helper for helper in self._helpers if helper.poll() is None]
        if self._hang_after_ns:
            self._report_stalls(self._hang_after_ns)

    def close(self) -> None:
        for request in self._open:
            request.connection.close()
        for helper in self._helpers:
            helper.wait()

    def _advance(self, request: _Request) -> bool:
        """Returns whether the request is finished."""
        tap, channel, now = request.tap, request.tap.channel, proc.now()
        if channel is None:
            request.connection.close()
            return True
        if request.probed_ns is None:
            is_stalled = now - min(tap.progress_ns, _oldest_open_call(channel)) > _STALL_NS
            if not is_stalled and now - request.asked_ns < _STALL_NS:
                return False
            if not is_stalled or not proc.threads_named(tap.pid, WORKER_THREAD):
                return self._reply(request, "idle" if is_stalled else "busy")
            channel[Word.PROBE_ASKED] = 1
            request.probed_ns, request.sequence = now, channel.ring()
        if channel[Word.SERVED] >= request.sequence:
            return self._reply(request, "probed")
        if now - request.probed_ns > _PROBE_TIMEOUT_NS:
            return self._reply(request, "unanswered")
        return False

    def _reply(self, request: _Request, outcome: Outcome) -> bool:
        tap = request.tap
        tap.checkpoint()
        with request.connection, suppress(OSError):
            reply = Reply(
                outcome=outcome,
                asked_ns=request.asked_ns,
                spool=str(tap.spool.path),
                saved_in=str(self._save(tap)) if self._collector.options.flight else None,
            )
            request.connection.send(json.dumps(reply).encode())
        return True

    def _save(self, tap: Tap) -> Path:
        if not self._snapshot or proc.now() - self._snapshot[1] > _SAME_SNAPSHOT_NS:
            name = time.strftime(SNAPSHOT_FOLDER)
            self._snapshot = tap.spool.output_folder / name, proc.now()
        folder = self._snapshot[0]
        self._start("gputap.hangs.gpu.save_flight", tap.spool.path, folder)
        return folder

    def _report_stalls(self, hang_after_ns: int) -> None:
        last = {pid: t.progress_ns for pid, t in self._collector.taps.items() if t.progress_ns}
        stalled_ns = {pid: proc.now() - since for pid, since in last.items()}
        if not any(
            stalled_ns[p] > hang_after_ns and self._reported.get(p) != last[p] for p in last
        ):
            return
        # The ranks of a job stop at nearly one time, and are best compared in one report.
        stalled = {pid: last[pid] for pid in last if stalled_ns[pid] > hang_after_ns // 2}
        self._reported |= stalled
        self._collector.say(f"no progress for {format_duration(hang_after_ns)}:")
        self._start("gputap", "hang", *stalled)

    def _start(self, module: str, *arguments: object) -> None:
        command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
        self._helpers.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr))


def _oldest_open_call(channel: Channel) -> int:
    from gputap.spool.records import Records

    return int(Records(channel.open_spans()).rows("Call")["start"].min(initial=proc.now()))
