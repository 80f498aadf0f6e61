"""Tells what a file is by its content."""

import enum
import re
import stat
from pathlib import Path

from gputap.errors import TraceError
from gputap.importers.files import is_gzipped, open_bytes
from gputap.store.connections import connect

_SQLITE_MAGIC = b"SQLite format 3\0"
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[{\[\]]|$))')
_INDEX_KEY = re.compile(rb"^(?:\xef\xbb\xbf)?[\"']?rocprofiler-sdk[\"']? *:", re.MULTILINE)
_HEAD_BYTES = 1 << 16
_READS = "gputap reads rocpd, rocprofv3's CSV and JSON, PyTorch traces and Nsight SQLite exports"
_FOREIGN = {
    b"NVIDIA Tegra Profiler": "is an Nsight report. Export it: nsys export --type sqlite REPORT",
    b"\xff\xfe": "is UTF-16 text. Save it as UTF-8",
    b"\xfe\xff": "is UTF-16 text. Save it as UTF-8",
    b"PK\x03\x04": "is a zip archive or a workbook. Unpack it, or save it as CSV",
    b"\x28\xb5\x2f\xfd": "is packed with zstd. Unpack it",
    b"\xfd7zXZ": "is packed with xz. Unpack it",
    b"BZh": "is packed with bzip2. Unpack it",
    b"\x1f\x8b": "is gzipped twice. Unpack it",
    b"\x7fELF": "is a program, not a trace. Record it: gputap run -- PROGRAM",
    b"version https://git-lfs": "is a Git LFS pointer. Fetch the file: git lfs pull",
}


class Format(enum.Enum):
    ROCPD = enum.auto()
    INDEX = enum.auto()
    NSIGHT = enum.auto()
    KINETO = enum.auto()
    ROCPROFV3_JSON = enum.auto()
    ROCPROFV3_CSV = enum.auto()


class NoTraceError(TraceError):
    """The file is something else, which a folder may well hold beside its traces."""


def identify(path: Path) -> Format:
    """Importers are loaded only when a file needs them."""
    try:
        is_regular = stat.S_ISREG(path.stat().st_mode)
    except OSError as error:
        raise TraceError(f"cannot read {path}: {error.strerror}") from error
    if not is_regular:
        raise NoTraceError(f"{path} is a pipe or a device. Save the trace to a file first")
    with open_bytes(path) as file:
        head = file.read(_HEAD_BYTES)

    if not head.strip():
        raise NoTraceError(f"{path} is empty")
    if _SQLITE_MAGIC.startswith(head[: len(_SQLITE_MAGIC)]):
        if is_gzipped(path):
            raise TraceError(f"{path} is a gzipped database. Unpack it with gunzip")
        return _identify_database(path)
    if _JSON_START.match(head):
        return _identify_json(path, head)
    if _INDEX_KEY.search(head):
        return Format.INDEX
    for magic, what in _FOREIGN.items():
        if head.startswith(magic):
            raise NoTraceError(f"{path} {what}")

    from gputap.importers.rocprofv3.csv_kinds import read_kind

    if read_kind(path):
        return Format.ROCPROFV3_CSV
    if path.suffix in (".pftrace", ".perfetto-trace", ".proto"):
        raise NoTraceError(f"{path} is for Perfetto. Name the trace that it was made from")
    raise NoTraceError(f"{path} is of no known format, or its start is damaged. {_READS}")


def _identify_database(path: Path) -> Format:
    with connect(path) as connection:
        rows = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        tables = {str(name) for (name,) in rows}
    if any(table.startswith("rocpd_") for table in tables):
        return Format.ROCPD
    if "StringIds" in tables:
        return Format.NSIGHT
    raise NoTraceError(f"{path} is an SQLite file, but holds no rocpd or Nsight Systems tables")


def _identify_json(path: Path, head: bytes) -> Format:
    from gputap.importers.json_stream import JsonStream

    with open_bytes(path) as file:
        stream = JsonStream(file)
        if stream.peek() == b"{":
            for key in stream.keys():  # noqa: SIM118
                if key == "traceEvents":
                    return Format.KINETO
                if key == "rocprofiler-sdk-tool":
                    return Format.ROCPROFV3_JSON
                stream.skip()
        elif b'"ph"' in head:
            return Format.KINETO
    raise NoTraceError(f"{path} is JSON, but neither a PyTorch trace nor rocprofv3's output")
