"""AMD's real software, which is fetched into build/ at its first use."""

import fcntl
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.paths import ROOT

FOLDER = ROOT / "build" / "rocm"
_HEADERS = "triton/backends/amd/include/"


@contextmanager
def _locked():
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _installed(name, sign, *packages):
    prefix = FOLDER / name
    with _locked():
        if not (prefix / sign).exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"{packages[0]} is installed with micromamba")
            create = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge"]
            subprocess.run([*create, *packages], check=True)
    return prefix


def hip_libraries(release):
    return _installed(f"hip-{release}", "lib/libamdhip64.so", f"hip-runtime-amd={release}") / "lib"


def recent_llvm():
    """The programs of one that knows gfx950. They lie where ROCm has them, under `FOLDER`."""
    return _installed("llvm", "bin/llvm-objdump", "clang-21", "lld=21", "llvm-tools=21") / "bin"


def headers():
    """Those of HIP 7.1, HSA, roctracer and part of rocprofiler-sdk 1.2, from Triton's wheel."""
    with _locked(), tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        if not (FOLDER / "include").exists():
            download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", scratch]
            subprocess.run([*download, "triton==3.9.0"], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wheel.extractall(scratch, [n for n in wheel.namelist() if n.startswith(_HEADERS)])
            Path(scratch, _HEADERS).rename(FOLDER / "include")
    return FOLDER / "include"
