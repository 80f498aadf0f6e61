"""Stops a thread briefly with ptrace, to read its registers (native/inject/hold.cpp)."""

import logging
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gputap import _native
from gputap.errors import GputapError
from gputap.hangs.process.syscalls import parse_registers

_log = logging.getLogger(__name__)


class ThreadStopper:
    def __init__(self) -> None:
        self._helper: subprocess.Popen[bytes] | None = None

    @contextmanager
    def stopped(self, tid: int) -> Iterator[dict[str, int] | None]:
        """None if it cannot be stopped, as when a debugger is attached to it."""
        reply = self._request(tid)
        _log.info("thread %d: ptrace stop %s", tid, "succeeded" if reply else "failed")
        try:
            yield parse_registers(bytes.fromhex(reply)) if reply else None
        finally:
            self._request(0)

    def close(self) -> None:
        if self._helper:
            self._helper.communicate()

    def _request(self, tid: int) -> str:
        with suppress(GputapError, BrokenPipeError):
            # In a session of its own, so that our Ctrl-C cannot kill it during a stop.
            self._helper = self._helper or subprocess.Popen(
                [_native.built_file("gputap-hold")],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            assert self._helper.stdin and self._helper.stdout
            self._helper.stdin.write(b"%d\n" % tid)
            return self._helper.stdout.readline().decode().strip()
        return ""
