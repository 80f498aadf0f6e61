import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.cli import gputap
from support.database import only_database
from support.gpu_code import SOURCES, tool
from support.paths import BUILT
from support.target import started

PROGRAM = [sys.executable, Path(__file__).with_name("program.py"), BUILT / "cuda"]


@pytest.fixture(autouse=True)
def counters(monkeypatch, tmp_path_factory):
    """Gives each test a GPU of its own, and the file that says whether its counters are free."""
    path = tmp_path_factory.mktemp("gpu") / "counters"
    monkeypatch.setenv("FAKE_COUNTERS", str(path))
    monkeypatch.setenv("FAKE_GPU", uuid.uuid4().hex)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILT / "cuda"), prepend=":")
    return path


@pytest.fixture
def run(tmp_path):
    """Records a script of program.py, and gives its database."""

    def record(script, *flags, **options):
        script = f"start({str(tmp_path)!r})\n{script}"
        gputap("run", "-q", "-d", tmp_path / "out", *flags, "--", *PROGRAM, script, **options)
        return only_database(tmp_path / "out")

    return record


@pytest.fixture
def launch():
    """Starts program.py, behind the words given. It must end well."""
    with ExitStack() as stack:

        def start(*prefix, **options):
            target = stack.enter_context(started(*prefix, *PROGRAM, **options))
            assert target.ask("1") == "1"
            targets.append(target)
            return target

        targets = []
        yield start
        for target in targets:
            assert target.process.returncode == 0 or target.finish()[0] == 0


@pytest.fixture
def target(launch, tmp_path):
    """An unprepared program whose CUDA has started."""
    running = launch()
    running.ask(f"start({str(tmp_path)!r})")
    return running


@pytest.fixture(scope="session")
def cubin(tmp_path_factory):
    path = tmp_path_factory.mktemp("cubin") / "transpose.cubin"
    source = SOURCES.parents[1] / "examples" / "transpose.cu"
    subprocess.run(
        [tool("nvcc"), "-cubin", "-arch=sm_90", "-lineinfo", source, "-o", path], check=True
    )
    return path
