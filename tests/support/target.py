"""Programs that the tests start, talk to, and end."""

import os
import select
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

from support.cli import GPUTAP

PATIENCE_S = 60


class Target:
    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self._unread = {}

    def read_line(self, stream=None):
        fd = (stream or self.process.stdout).fileno()
        while b"\n" not in self._unread.get(fd, b""):
            assert select.select([fd], [], [], PATIENCE_S)[0], "the program says nothing"
            data = os.read(fd, 65536)
            assert data, f"the program ended with {self.process.wait()}: {self._unread}"
            self._unread[fd] = self._unread.get(fd, b"") + data
        line, _, self._unread[fd] = self._unread[fd].partition(b"\n")
        return line.decode()

    def read_fresh_line(self):
        """One that was written after this call began."""
        fd = self.process.stdout.fileno()
        while select.select([fd], [], [], 0)[0] and os.read(fd, 65536):
            pass
        self._unread[fd] = b""
        return self.read_line()

    def ask(self, line=""):
        self.process.stdin.write(f"{line}\n".encode())
        return self.read_line()

    def finish(self, number=None):
        """Closes its input, after a signal if one is given. Returns its status and the rest."""
        if number:
            self.process.send_signal(number)
        unread = self._unread.get(self.process.stdout.fileno(), b"")
        out, errors = self.process.communicate(timeout=PATIENCE_S)
        rest = unread + out
        return self.process.returncode, (rest + (errors or b"")).decode(errors="replace")


@contextmanager
def started(*command, **options):
    """In a process group of its own, none of which outlives the block."""
    # gputap refuses to inject into a program under TSan, so there it must be on standby.
    if os.environ.get("GPUTAP_SANITIZED") == "thread" and list(command[:3]) != GPUTAP:
        command = [*GPUTAP, "run", "--standby-threads", "--", *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen(
        [str(word) for word in command], bufsize=0, start_new_session=True, **pipes | options
    )
    with process:
        try:
            yield Target(process)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def attached(pid, folder, *flags, **options):
    """Records while the block runs."""
    command = [*GPUTAP, "attach", pid, "-q", "-d", folder, *flags]
    with started(*command, stderr=subprocess.PIPE, **options) as attach:
        while "recording process" not in attach.read_line(attach.process.stderr):
            pass
        yield attach
        if attach.process.poll() is None:
            status, output = attach.finish(signal.SIGINT)
            assert status == 0, output


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.005)
    return result
