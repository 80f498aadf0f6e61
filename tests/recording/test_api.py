"""The recording functions of the Python API take what the commands take."""

import json
import sys
from datetime import timedelta

import pytest

import gputap as api
from gputap.capture.runtimes import rocm
from support.cli import gputap, gputap_json, refusal
from support.database import counts, only_database
from support.paths import BUILT

ENDINGS = BUILT / "recording" / "endings"


def test_run_returns_the_status_and_the_databases(tmp_path, capfd):
    script = f"echo $GREETING; exec {ENDINGS} return"
    recording = api.run(["/bin/sh", "-c", script], tmp_path, env={"GREETING": "hi"}, strict=True)
    assert (recording.returncode, recording.losses) == (5, [])
    assert recording.databases == [only_database(tmp_path)]
    assert counts(recording.databases[0], "regions") == {"closed": 1, "open": 1}
    assert capfd.readouterr().out == "hi\n"


def test_strict_raises_and_keeps_the_database(tmp_path):
    command = [sys.executable, "-c", "import nvtx; nvtx.pop_range()"]
    with pytest.raises(api.LossError, match="ranges_without_start"):
        api.run(command, tmp_path, strict=True)
    only_database(tmp_path)


def test_failures_are_raised_by_kind(tmp_path):
    with pytest.raises(api.RecordingError, match="cannot start no-such-program"):
        api.run(["no-such-program"], tmp_path)
    with pytest.raises(api.UsageError, match="as a list"):
        api.run("true", tmp_path)
    with pytest.raises(api.RecordingError, match="no unfinished recording"):
        api.recover(tmp_path)


def test_doctor_gives_what_its_command_prints():
    assert json.loads(api.doctor().to_json()) == gputap_json("doctor")


@pytest.mark.parametrize("duration", [120, "120", "2m", "120000 MS", timedelta(minutes=2)])
def test_a_time_may_be_a_number_or_text(duration):
    assert api.RecordOptions(duration=duration).duration == 120


@pytest.mark.parametrize(
    "setting",
    [
        {"pc_sampling_mode": "continuous"},
        {"pc_sampling_interval": 64},
        {"pc_sampling_unit": "cycles"},
    ],
)
def test_a_pc_sampling_setting_turns_sampling_on_unless_it_is_turned_off(setting):
    assert api.RecordOptions(**setting).pc_sampling
    assert not api.RecordOptions(**setting, pc_sampling=False).pc_sampling
    assert not api.RecordOptions().pc_sampling


@pytest.mark.parametrize(
    ("name", "value"),
    [("delay", -3), ("duration", "soon"), ("max_size", "big"), ("cpu_sampling", 0)],
)
def test_a_bad_value_gets_one_message_as_a_flag_and_as_a_keyword(name, value, tmp_path):
    with pytest.raises(api.UsageError) as raised:
        api.attach(1 << 23, tmp_path, **{name: value})
    line = refusal("run", f"--{name.replace('_', '-')}={value}", "--", "true", status=2)
    assert line.replace("'", "") == f"gputap: {raised.value}".replace("'", "")


def test_a_sampling_unit_that_no_gpu_here_has_is_refused(tmp_path):
    if rocm.gpus():
        pytest.skip("an AMD GPU has these units")
    flags = ["-d", tmp_path, "--pc-sampling-unit"]
    assert "only AMD" in refusal("run", *flags, "time", "--", "true", status=2)
    gputap("run", *flags, "cycles", "--", "true")
