import sys

from support.cli import gputap
from support.database import counts, databases, sql

FAMILY = """
import multiprocessing, os, subprocess, sys
import gputap

def work(name):
    with gputap.range(name):
        pass

if __name__ == "__main__":
    with gputap.range("parent"):
        for method in ("fork", "spawn", "forkserver"):
            child = multiprocessing.get_context(method).Process(target=work, args=(method,))
            child.start()
            child.join()
            assert child.exitcode == 0
        script = "import gputap; gputap.range('subprocess')(int)()"
        subprocess.run([sys.executable, "-c", script], check=True)
        subprocess.run(["true"], check=True)
    print(os.getpid())
"""


def test_each_child_gets_exactly_its_own_records_and_nothing_is_overwritten(tmp_path):
    (script := tmp_path / "family.py").write_text(FAMILY)
    command = ["run", "-q", "-d", tmp_path / "out", "-o", "same", "--", sys.executable, script]
    pid = int(gputap(*command).stdout)
    first = {path: path.read_bytes() for path in databases(tmp_path / "out")}
    names = ("fork", "forkserver", "parent", "spawn", "subprocess")
    assert sorted(list(counts(path, "regions").items()) for path in first) == [
        [(name, 1)] for name in names
    ]
    assert sql(tmp_path / "out" / "same_results.db", "SELECT pid FROM processes") == [(pid,)]

    gputap(*command)
    assert len(databases(tmp_path / "out")) == 10
    assert {path: path.read_bytes() for path in first} == first


def test_a_run_inside_a_run_is_refused(tmp_path):
    inner = [sys.executable, "-m", "gputap", "run", "-d", tmp_path / "inner", "--", "true"]
    done = gputap("run", "-q", "-d", tmp_path, "--", *inner, status=1)
    assert "already under `gputap run`" in done.stderr
