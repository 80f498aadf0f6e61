"""Attaches to tools/hostile.c, for the tests and for the soak."""

import signal
import subprocess

from gputap.capture import proc
from gputap.capture.attach.attachment import Attachment
from gputap.capture.options import RecordOptions
from support.paths import BUILT

HOSTILE = BUILT / "attach" / "hostile"


def modes():
    usage = subprocess.run([HOSTILE], capture_output=True, text=True, check=False).stderr
    return [line.split()[0] for line in usage.splitlines()[1:]]


def record(pid, folder, seconds=0.01, **options):
    """As `gputap attach`, without the time that Python takes to start. Returns the spools."""
    chosen = RecordOptions(duration=seconds, **options)
    attachment = Attachment(pid, folder, "cycle", chosen, False, print)
    attachment.start()
    while attachment.step():
        pass
    return attachment.finish()


def has_agent(pid):
    return len(proc.threads_named(pid, "gputap-agent")) == 1


def await_injector(pid):
    """It outlives a killed command, and holds this lock."""
    subprocess.run(["flock", "--wait", "30", f"/proc/{pid}", "true"], check=True)


def assert_unharmed(target):
    """Every thread advances, and the program passes its own last checks."""
    assert target.read_fresh_line().startswith("beat")
    assert target.read_line().startswith("beat")
    status, output = target.finish(signal.SIGTERM)
    assert status == 0, output
