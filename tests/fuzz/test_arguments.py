"""Whatever a user types gets an answer, or a message and the status that goes with it."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gputap.cli.main import main
from support.damage import ROUNDS
from support.recording import recording

PIECES = [
    *[
        "0",
        "1",
        "-",
        ".",
        ",",
        "9",
        "e",
        "#",
        "%",
        "=",
        ":",
        "(",
        "[",
        "*",
        "\\",
        "²",
        "٣",
        "�",
        "s",
        "ms",
        "µs",
        "inf",
        "nan",
        "step",
        "k",
        "kernel:",
        "host",
        "1e999",
    ],
    *(" ", "\n", "9" * 30, "9" * 5000, "{99999999999}"),
]
OPTIONS = [
    *("summary --start", "summary --end", "summary --pid", "summary --rank", "summary --top"),
    *("whatif --speedup", "critical-path --range", "threads --top", "hotspots --top"),
    *("query --query", "diff {trace} --fail-over", "why --end-marker"),
]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("trace") / "a.db"
    with recording(path, rank=0) as written:
        written.range("step", 100, 900)
        written.kernel("k", 300, 800, written.call("cudaLaunchKernel", 200, 250))
    return path


@pytest.mark.timeout(180 + ROUNDS)
@pytest.mark.parametrize("option", OPTIONS)
@settings(max_examples=ROUNDS, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=4).map("".join).filter(lambda v: v != "--"))
def test_any_value(trace, capfd, option, value):
    """Some releases of argparse turn a value of `--` into a list, so that one is left out."""
    *command, flag = option.format(trace=trace).split()
    try:
        status = main([*command, str(trace), f"{flag}={value}"])
    except SystemExit as refusal:
        status = refusal.code
    printed = capfd.readouterr()
    assert printed.out if status == 0 else status in (1, 2) and printed.err
