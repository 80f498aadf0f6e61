"""Looks in a program's files for cubins that CUPTI never delivered.

Only CUPTI can compute the checksum that samples name a cubin by. It is loaded in a child process,
so that it never meets another copy in the caller's.
"""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from elftools.common.exceptions import ELFError

from gputap.symbols.gpu.disassemblers import in_packages
from gputap.symbols.gpu.fatbin import embedded_cubins

_TIME_LIMIT_S = 60
_TRITON_HELPERS = ("__triton_launcher", "cuda_utils")


def find_cubins(
    wanted: Mapping[int, str], mapped_files: Sequence[str], major_versions: Collection[int] = ()
) -> dict[int, tuple[str, bytes]]:
    """`wanted` names one function for each checksum. Gives the file and bytes of each one found."""
    files = [Path(name) for name in dict.fromkeys(mapped_files) if os.path.isfile(name)]  # noqa: PTH113
    cuptis = cupti_libraries(files)
    if not cuptis or not wanted:
        return {}
    # A program's own kernels are the likeliest, and its files are the small ones.
    files.sort(key=lambda path: path.stat().st_size)
    with tempfile.TemporaryDirectory(prefix="gputap-cubins-") as folder:
        request = [cuptis, folder, list(wanted.items()), files, list(major_versions)]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [sys.executable, "-P", "-m", __name__],
                input=json.dumps(request, default=str).encode(),
                capture_output=True,
                timeout=_TIME_LIMIT_S,
                check=False,
            )
        return {
            int(link.stem): (str(link.readlink()), link.with_suffix(".cubin").read_bytes())
            for link in Path(folder).glob("*.origin")
        }


class _Checksum(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("cubin_size", ctypes.c_size_t),
        ("cubin", ctypes.c_char_p),
        ("crc", ctypes.c_uint64),
    )


def checksum(cubin: bytes, cuptis: Sequence[Path]) -> int | None:
    """The releases agree on it, but 13.5 refuses to compute it without a driver."""
    for path in cuptis:
        parameters = _Checksum(ctypes.sizeof(_Checksum), len(cubin), cubin)
        with suppress(OSError):
            if ctypes.CDLL(str(path)).cuptiGetCubinCrc(ctypes.byref(parameters)) == 0:
                return int(parameters.crc)
    return None


def cupti_libraries(mapped: Sequence[Path] = ()) -> list[Path]:
    # Another user's library must not run with our rights.
    theirs = [
        path
        for path in mapped
        if path.name.startswith("libcupti") and path.stat().st_uid in (0, os.geteuid())
    ]
    return theirs + in_packages("nvidia/*/lib/libcupti.so.*")


def _candidates(
    files: Sequence[Path], functions: Collection[str], majors: Collection[int]
) -> Iterator[tuple[Path, bytes]]:
    # Triton's cubins are not mapped, but its launchers are, from the same cache.
    for cache in {path.parent.parent for path in files if path.name.startswith(_TRITON_HELPERS)}:
        for path in cache.glob("*/*.cubin"):
            if path.stem in functions:
                yield path, path.read_bytes()
    for path in files:
        with suppress(OSError, ELFError):
            yield from ((path, cubin) for cubin in embedded_cubins(path, majors))


def _search() -> None:
    cuptis, folder, pairs, files, majors = json.load(sys.stdin)
    wanted = dict(pairs)
    for path, cubin in _candidates([Path(name) for name in files], set(wanted.values()), majors):
        crc = checksum(cubin, cuptis)
        if crc in wanted and wanted[crc].encode() in cubin:
            Path(folder, f"{crc}.cubin").write_bytes(cubin)
            Path(folder, f"{crc}.origin").symlink_to(path)
            del wanted[crc]
            if not wanted:
                return


if __name__ == "__main__":
    _search()
