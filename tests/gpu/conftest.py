import subprocess
from pathlib import Path

import pytest

from support.paths import ROOT


def compiled(source, factory):
    program = factory.mktemp("programs") / source.stem
    subprocess.run(["nvcc", "-O2", "-lineinfo", "-arch=native", source, "-o", program], check=True)
    return program


@pytest.fixture(scope="session")
def transpose(tmp_path_factory):
    return compiled(ROOT / "examples" / "transpose.cu", tmp_path_factory)


@pytest.fixture(scope="session")
def workloads(tmp_path_factory):
    return compiled(Path(__file__).with_name("workloads.cu"), tmp_path_factory)


@pytest.fixture(scope="session")
def train():
    pytest.importorskip("triton")
    return Path(__file__).with_name("train.py")
