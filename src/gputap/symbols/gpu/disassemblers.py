"""Finds and runs the vendors' disassemblers. They can crash on code newer than themselves."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gputap.model import decode_text

_TIME_LIMIT_S = 120
# LLVM says this and then decodes with the wrong instruction set.
_UNKNOWN_PROCESSOR = b"not a recognized processor"


class NoDisassemblyError(Exception):
    """Says what each disassembler did, or how to get one."""


def nvidia_disassemblers() -> list[Path]:
    in_wheels = in_packages("nvidia/*/bin/nvdisasm", "triton/backends/nvidia/bin/nvdisasm")
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin", "nvdisasm")
    return _runnable([*in_wheels, shutil.which("nvdisasm"), toolkit])


def amd_disassemblers() -> list[Path]:
    """ROCm's own, then LLVM's from the newest down."""
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    numbered = [
        (int(match[1]), path)
        for folder in os.get_exec_path()
        for path in Path(folder).glob("llvm-objdump-*")
        if (match := re.fullmatch(r"llvm-objdump-(\d+)", path.name))
    ]
    return _runnable(
        [
            rocm / "llvm/bin/llvm-objdump",
            rocm / "lib/llvm/bin/llvm-objdump",
            *in_packages("_rocm_sdk_core/lib/llvm/bin/llvm-objdump"),
            *(path for _, path in sorted(numbered, reverse=True)),
            shutil.which("llvm-objdump"),
        ]
    )


def disassemble(programs: Sequence[Path], options: Sequence[str], image: bytes, remedy: str) -> str:
    """The output of the first of `programs` that takes `image`."""
    failures = []
    with tempfile.NamedTemporaryFile(prefix="gputap-code-") as file:
        file.write(image)
        file.flush()
        for program in programs:
            try:
                done = subprocess.run(
                    [program, *options, file.name],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=_TIME_LIMIT_S,
                    check=False,
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                failures.append(f"{program.name} failed ({type(error).__name__})")
                continue
            if done.returncode == 0 and _UNKNOWN_PROCESSOR not in done.stderr:
                return decode_text(done.stdout)
            said = decode_text(done.stderr).strip().partition("\n")[0]
            failures.append(f"{program.name} failed ({said or f'status {done.returncode}'})")
    raise NoDisassemblyError(f"{'; '.join(failures) or 'no disassembler was found'}: {remedy}")


def in_packages(*patterns: str) -> list[Path]:
    folders = [Path(folder) for folder in sys.path if folder.endswith("-packages")]
    return [path for pattern in patterns for folder in folders for path in folder.glob(pattern)]


def _runnable(paths: Sequence[Path | str | None]) -> list[Path]:
    return list(dict.fromkeys(Path(path) for path in paths if path and os.access(path, os.X_OK)))
