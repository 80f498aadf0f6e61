from contextlib import ExitStack

import pytest

from gputap.capture import proc
from support.target import started, wait_for


def sleeps(pid):
    """How often each thread that is asleep has slept."""
    statuses = {tid: proc.status(pid, tid) for tid in proc.thread_ids(pid)}
    return {
        tid: status["voluntary_ctxt_switches"] if status["State"][0] == "S" else None
        for tid, status in statuses.items()
        if status
    }


@pytest.fixture
def start():
    """Starts stuck.c or stuck.py, and waits until all but `awake` threads are asleep."""
    with ExitStack() as stack:

        def begin(*command, awake=0, **options):
            target = stack.enter_context(started(*command, **options))
            assert target.read_line() == "ready"
            seen = [{}]

            def is_asleep():
                seen.append(now := sleeps(target.pid))
                return sum(not n or n != seen[-2].get(tid) for tid, n in now.items()) <= awake

            wait_for(is_asleep)
            target.sleeps = lambda: sleeps(target.pid)
            return target

        yield begin
