"""Reads an input's bytes, plain or gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from gputap.errors import TraceError
from gputap.importers import limits

_GZIP_MAGIC = b"\x1f\x8b"
_HEAD_BYTES = 1 << 16


class UnreadableError(Exception):
    """What is wrong with an input. `open_bytes` adds which file it is."""


class _Expanded(gzip.GzipFile):
    def __init__(self, packed: BinaryIO) -> None:
        super().__init__(fileobj=packed)
        self._packed = packed

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        allowed = self._packed.tell() * limits.MAX_EXPANSION
        if self.tell() > max(allowed, limits.EXPANSION_CHECKED_FROM_BYTES):
            raise UnreadableError(
                f"it unpacks to over {limits.MAX_EXPANSION} times its size, which no trace does"
            )
        return count


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """Whatever goes wrong while the block reads becomes one line that names the file."""
    try:
        with path.open("rb") as file:
            is_packed = file.peek(2).startswith(_GZIP_MAGIC)
            yield io.BufferedReader(_Expanded(file)) if is_packed else file
    except EOFError as error:
        raise TraceError(f"cannot read {path}: it is truncated inside its gzip data") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise TraceError(f"cannot read {path}: its gzip data is damaged ({error})") from error
    except UnreadableError as error:
        raise TraceError(f"cannot read {path}: {error}") from error
    except OSError as error:
        raise TraceError(f"cannot read {path}: {error.strerror}") from error


def read_head(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(_HEAD_BYTES)


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
