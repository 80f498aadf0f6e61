from gputap.capture import proc
from support.cli import GPUTAP, gputap
from support.database import counts, only_database
from support.target import wait_for


def test_standby_needs_no_injector_once_cuda_has_started(launch, tmp_path):
    target = launch(*GPUTAP, "run", "--standby", "--")
    target.ask(f"start({str(tmp_path)!r}), keep(\"launch(b'k', 7)\")")
    wait_for(lambda: proc.threads_named(target.pid, "gputap-agent"))
    done = gputap("attach", target.pid, "--verbose", "--duration", "0.1", "-q", "-d", tmp_path)
    assert "has cuda" in done.stderr
    assert "the injector answered" not in done.stderr
    assert counts(only_database(tmp_path), "kernels")["k"] > 0
