"""The part of `run` that serves `gputap hang`, and calls it when the program stops getting on."""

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
from gputap.model import SNAPSHOT_FOLDER, format_duration

_PROBE_WAIT_NS = 10**9
# Asking the runtime costs the times of the work in flight, so a busy program is not asked.
_STILL_NS = 600_000_000
_SAME_SNAPSHOT_NS = 5 * 10**9


@dataclass
class _Inquiry:
    tap: Tap
    connection: socket.socket
    asked_ns: int
    probed_ns: int | None = None
    bell: int = 0


class HangServer:
    """No step waits, since the collector must go on draining."""

    def __init__(self, collector: Collector, listener: Listener, hang_after: float | None) -> None:
        self._collector, self._listener = collector, listener
        self._patience_ns = int(hang_after * 1e9) if hang_after else None
        self._open: list[_Inquiry] = []
        self._reported: dict[int, int] = {}
        self._helpers: list[subprocess.Popen[bytes]] = []
        self._snapshot: tuple[Path, int] | None = None

    def step(self) -> None:
        while self._listener.questions:
            pid, connection = self._listener.questions.pop()
            if tap := self._collector.taps.get(pid):
                self._open.append(_Inquiry(tap, connection, proc.now()))
            else:
                connection.close()
        self._open = [inquiry for inquiry in self._open if not self._advance(inquiry)]
        self._helpers = [helper for helper in self._helpers if helper.poll() is None]
        if self._patience_ns:
            self._notice_stalls(self._patience_ns)

    def close(self) -> None:
        for inquiry in self._open:
            inquiry.connection.close()
        for helper in self._helpers:
            helper.wait()

    def _advance(self, inquiry: _Inquiry) -> bool:
        """Returns whether it is over."""
        tap, channel, now = inquiry.tap, inquiry.tap.channel, proc.now()
        if channel is None:
            inquiry.connection.close()
            return True
        if inquiry.probed_ns is None:
            is_still = now - min(tap.progress_ns, _oldest_open_call(channel)) > _STILL_NS
            if not is_still and now - inquiry.asked_ns < _STILL_NS:
                return False
            if not is_still or not proc.threads_named(tap.pid, WORKER_THREAD):
                return self._answer(inquiry, "idle" if is_still else "busy")
            channel[Word.PROBE_ASKED] = 1
            inquiry.probed_ns, inquiry.bell = now, channel.ring()
        if channel[Word.SERVED] >= inquiry.bell:
            return self._answer(inquiry, "probed")
        return now - inquiry.probed_ns > _PROBE_WAIT_NS and self._answer(inquiry, "unanswered")

    def _answer(self, inquiry: _Inquiry, outcome: str) -> bool:
        tap = inquiry.tap
        tap.checkpoint()
        answer = {"outcome": outcome, "asked_ns": inquiry.asked_ns, "saved_in": None}
        with inquiry.connection, suppress(OSError):
            answer["spool"] = str(tap.spool.path)
            if self._collector.options.flight:
                answer["saved_in"] = str(self._save(tap))
            inquiry.connection.send(json.dumps(answer).encode())
        return True

    def _save(self, tap: Tap) -> Path:
        if not self._snapshot or proc.now() - self._snapshot[1] > _SAME_SNAPSHOT_NS:
            name = time.strftime(SNAPSHOT_FOLDER)
            self._snapshot = tap.spool.output_folder / name, proc.now()
        folder = self._snapshot[0]
        self._start("gputap.hangs.gpu.save_flight", tap.spool.path, folder)
        return folder

    def _notice_stalls(self, patience_ns: int) -> None:
        last = {pid: t.progress_ns for pid, t in self._collector.taps.items() if t.progress_ns}
        still = {pid: proc.now() - since for pid, since in last.items()}
        if not any(still[p] > patience_ns and self._reported.get(p) != last[p] for p in last):
            return
        # The ranks of a job stop at nearly one time, and are best compared in one report.
        stalled = {pid: last[pid] for pid in last if still[pid] > patience_ns // 2}
        self._reported |= stalled
        self._collector.say(f"no progress for {format_duration(patience_ns)}:")
        self._start("gputap", "hang", *stalled)

    def _start(self, module: str, *arguments: object) -> None:
        command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
        self._helpers.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr))


def _oldest_open_call(channel: Channel) -> int:
    from gputap.spool.records import Records

    return int(Records(channel.open_spans()).rows("Call")["start"].min(initial=proc.now()))
