"""Read-only connections whose failures become `TraceError`.

The latest few stay open, because opening parses the schema, and a merged file's is large.
"""

import functools
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gputap._native.sqlite import Connection, SqliteError
from gputap.errors import TraceError
from gputap.model import decode_text

_KEPT_OPEN = 16


class _Opened:
    """Both kinds of connection to one file. Each closes when its last reference is dropped."""

    def __init__(self, uri: str) -> None:
        self._uri = uri

    @functools.cached_property
    def python(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._uri, uri=True, check_same_thread=False)
        connection.text_factory = decode_text
        weakref.finalize(self, connection.close)
        return connection

    @functools.cached_property
    def native(self) -> Connection:
        connection = Connection(self._uri)
        weakref.finalize(self, connection.close)
        return connection


@functools.lru_cache(_KEPT_OPEN)
def _open(uri: str, *_identity: int) -> _Opened:
    return _Opened(uri)


@contextmanager
def _opened(path: Path) -> Iterator[_Opened]:
    status = path.stat()
    with explained(path):
        identity = (threading.get_ident(), status.st_ino, status.st_mtime_ns, status.st_size)
        yield _open(read_only_uri(path), *identity)


@contextmanager
def connect(path: Path) -> Iterator[sqlite3.Connection]:
    with _opened(path) as opened:
        yield opened.python


@contextmanager
def connect_natively(path: Path) -> Iterator[Connection]:
    with _opened(path) as opened:
        yield opened.native


def read_only_uri(path: Path) -> str:
    # `immutable` takes no lock and makes no side file, but would miss a write-ahead log's rows.
    has_log = path.with_name(path.name + "-wal").exists()
    return path.absolute().as_uri() + ("?mode=ro" if has_log else "?mode=ro&immutable=1")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    # Python's sqlite3 cannot decode a message that quotes damaged bytes.
    except (sqlite3.Error, SqliteError, UnicodeDecodeError) as error:
        cause = "its schema is malformed" if isinstance(error, UnicodeDecodeError) else str(error)
        hint = "; the file is truncated or damaged" if "malformed" in cause else ""
        raise TraceError(f"cannot read {path}: {' '.join(cause.split())}{hint}") from error
