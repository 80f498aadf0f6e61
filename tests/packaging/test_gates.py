"""Each feature gate can be off, and gputap then says what it lacks."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from gputap import _native
from support.installed import TOOLS
from support.paths import ROOT
from support.target import started

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
GATES = sorted(json.loads(_native.built_file("build.json").read_bytes())["gates"])


def cmake(*arguments):
    environment = os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}"}
    command = [TOOLS / "cmake", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def configure(folder, **wishes):
    settings = [f"-DGPUTAP_ENABLE_{name}={wish}" for name, wish in wishes.items()]
    fixed = ["-GNinja", "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON", "-UGPUTAP_ENABLE_*"]
    return cmake(
        "-S", ROOT, "-B", folder, *fixed, f"-DPython_EXECUTABLE={sys.executable}", *settings
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Shared, so that each file is compiled once."""
    return tmp_path_factory.mktemp("gates")


def build(folder, prefix, **wishes):
    """Returns the gates that are off."""
    for step in (
        lambda: configure(folder, **wishes),
        lambda: cmake("--build", folder),
        lambda: cmake("--install", folder, "--prefix", prefix),
    ):
        done = step()
        assert done.returncode == 0, done.stdout + done.stderr
    gates = json.loads((prefix / "gputap/_native/lib/build.json").read_bytes())["gates"]
    return {name for name, gate in gates.items() if not gate["enabled"]}


def test_with_all_off_it_records_markers_and_names_what_it_lacks(folder, tmp_path):
    shutil.copytree(
        ROOT / "src", tmp_path, ignore=shutil.ignore_patterns("lib"), dirs_exist_ok=True
    )
    assert build(folder, tmp_path, ALL="OFF") == set(GATES)

    def gputap(*arguments):
        # Without -S, the checkout's own build would be imported.
        environment = {"PYTHONPATH": ":".join([str(tmp_path), *filter(None, sys.path)])}
        command = [sys.executable, "-S", "-m", "gputap", *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert "Traceback" not in done.stderr
        return done

    marking = ["--", sys.executable, "-S", "-c", "import gputap; gputap.mark('here')"]
    assert gputap("run", "--strict", "-d", "out", *marking).returncode == 0
    assert json.loads(gputap("summary", "out", "--json").stdout)["marks"] == {"here": 1}
    assert re.findall(r"NO +built with (\w+)", gputap("doctor").stdout).count("INJECT") == 1
    with started("cat") as target:
        refused = gputap("attach", target.pid, "--duration", "0.1s")
        assert (refused.returncode, "build" in refused.stderr) == (1, True), refused.stderr
    for flags in (["--cpu-sampling", 100], ["--python-stacks"], ["--pc-sampling"]):
        assert gputap("run", *flags, *marking).returncode in (0, 1)


@pytest.mark.parametrize("gate", GATES)
def test_each_builds_when_off(folder, tmp_path, gate):
    assert gate in build(folder, tmp_path, **{gate: "OFF"})


def test_a_gate_outranks_its_group_and_a_bad_value_is_refused(folder):
    printed = configure(folder, GPU="OFF", CUDA="ON").stdout
    assert "CUDA: on (GPUTAP_ENABLE_CUDA=ON" in printed
    assert "CUDA: off (GPUTAP_ENABLE_GPU=OFF" in configure(folder, GPU="OFF", ALL="ON").stdout
    assert "use ON, OFF or AUTO" in configure(folder, CUDA="maybe").stderr
