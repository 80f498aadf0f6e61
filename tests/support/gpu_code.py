"""Compiles real GPU code, which needs no GPU."""

import re
import shutil
import subprocess

import pytest

from support.paths import ROOT

SOURCES = ROOT / "tests" / "gpu_code"


def tool(*names):
    """The first of these programs that is installed. Without one the test is skipped."""
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        pytest.skip(f"needs {names[0]}")
    return found


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def compile_hip(source, folder, architecture="gfx942", options=("-g",), clang="clang-19"):
    path = folder / f"{source}-{architecture}.co"
    output_of(
        *(tool(clang), "-x", "hip", f"--offload-arch={architecture}", "--offload-device-only"),
        *("--no-gpu-bundle-output", "-nogpulib", "-nogpuinc", "-O2", *options),
        *(SOURCES / f"{source}.hip", "-o", path),
    )
    return path


def amd_listing(path, objdump="llvm-objdump-19"):
    """LLVM's own answer: {address: (function, instruction, "file:line" or None)}."""
    listing, function, source = {}, None, None
    for line in output_of(tool(objdump), "-d", "-l", path).splitlines():
        if found := re.fullmatch(r"[0-9a-f]+ <(.+)>:", line):
            function, source = found[1], None
        elif found := re.fullmatch(r"; (/.+:\d+)", line):
            source = found[1]
        elif found := re.match(r"\t(\S.*?)\s*// ([0-9A-F]+):", line):
            listing[int(found[2], 16)] = (function, " ".join(found[1].split()), source)
    return listing


def line_of(source, text):
    """As "file:line", for the one line of a source that holds `text`."""
    path = SOURCES / source
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return f"{path}:{number}"
