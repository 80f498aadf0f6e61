"""The interpreters whose stacks gputap reads. All but our own come from conda-forge."""

import fcntl
import shutil
import subprocess
import sys

import pytest

from support.paths import ROOT

RELEASES = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.13t", "3.14t"]
EVERY_PYTHON = ["own", *(pytest.param(release, marks=pytest.mark.slow) for release in RELEASES)]


def interpreter(release):
    if release == "own":
        return sys.executable
    prefix = ROOT / "build" / "pythons" / release
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin" / "python").exists():
            if not shutil.which("micromamba"):
                pytest.skip("other Pythons are installed with micromamba")
            name = "python-freethreading" if release.endswith("t") else "python"
            create = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge"]
            subprocess.run([*create, f"{name}={release.rstrip('t')}"], check=True)
    return str(prefix / "bin" / "python")
