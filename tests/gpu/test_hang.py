import re
import sys
import time
from pathlib import Path

import pytest

from support.cli import GPUTAP, gputap
from support.database import counts, databases
from support.target import started

pytestmark = pytest.mark.gpu
PROGRAM = Path(__file__).with_name("stuck.py")


def place(comment):
    lines = PROGRAM.read_text().splitlines()
    return f"stuck.py:{next(n for n, line in enumerate(lines, 1) if line.endswith(comment))}"


def explain(*prefix):
    pytest.importorskip("cupy")
    with started(*prefix, sys.executable, PROGRAM) as target:
        pid = target.read_line()
        asked = time.monotonic()
        answer = gputap("hang", pid).stdout
        print(answer, f"in {time.monotonic() - asked:.1f} s")
        assert target.ask() == "released"
        assert target.finish()[0] == 0
    return " ".join(answer.split())


@pytest.mark.parametrize("flags", [[], ["--flight", "30s"]], ids=["run", "flight"])
def test_the_stuck_chain_is_printed_and_the_program_ends_once_released(flags, tmp_path):
    answer = explain(*GPUTAP, "run", "-q", "-d", tmp_path, "--python-stacks", *flags, "--")
    assert re.search(
        rf"{place('# blocked')}.*waits in cudaStreamSynchronize for stream \d+, which waits for an"
        rf" event recorded on stream \d+ after `spin`, launched .* ago at \S*{place('# stuck')}",
        answer,
    )
    assert [counts(path, "kernels") for path in databases(tmp_path)] == [{"spin": 1}] * (
        2 if flags else 1
    )


def test_unprepared_it_still_shows_the_blocked_call_and_line():
    answer = explain()
    assert place("# blocked") in answer
    assert "StreamSynchronize" in answer
