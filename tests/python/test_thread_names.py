"""Python's names for its threads reach every recording."""

from pathlib import Path

from gputap.spool.folder import find_spools
from support.cli import gputap, gputap_json
from support.target import attached, started, wait_for

PARKED = Path(__file__).with_name("parked.py")


def names(folder):
    return [t["name"] for t in gputap_json("threads", folder)["threads"] if not t["is_tool"]]


def test_under_run_however_short_a_thread_is(python, tmp_path):
    script = """if True:
        import threading
        for number in range(20):
            thread = threading.Thread(name=f"a name of more than 15 letters ✓ {number}")
            thread.start(), thread.join()"""
    gputap("run", "-q", "-d", tmp_path, "--", python, "-c", script)
    assert names(tmp_path)[1:] == [f"a name of more than 15 letters ✓ {n}" for n in range(20)]


def test_after_attach_with_the_latest_name(python, tmp_path):
    with started(python, PARKED) as target:
        target.read_line()
        with attached(target.pid, tmp_path):
            target.ask("threads[0].name = 'second name'")
            (spool,) = wait_for(lambda: find_spools(tmp_path))
            wait_for(lambda: "second name" in [task.python_name for task in spool.tasks()])
    assert {"MainThread", "second name", "naïve 名 🙂", "renamed ✓"} < set(names(tmp_path))
