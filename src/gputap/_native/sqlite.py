"""Moves SQLite rows to and from numpy columns (native/datapath/sqlite_columns.cpp).

This may be another copy of SQLite than Python's. Two copies drop each other's file locks, so never
have one file open in both while it is written.
"""

import ctypes
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gputap import _native
from gputap.model import decode_text

Ints: TypeAlias = NDArray[np.int64]
Kind: TypeAlias = Literal["int", "real", "text", "blob"]
_KINDS = {"int": 0, "real": 1, "text": 2, "blob": 3}


class SqliteError(Exception):
    """SQLite's own message. The store adds which file it is about."""


@dataclass(frozen=True)
class Texts:
    """A column of strings: string i is `data[offsets[i]:offsets[i + 1]]`.

    With `codes`, row r holds string `codes[r]`, or NULL where that is negative.
    """

    offsets: Ints
    data: NDArray[np.uint8]
    codes: Ints | None = None

    @classmethod
    def of(cls, strings: Iterable[str | bytes], codes: Ints | None = None) -> Self:
        encoded = [
            text if isinstance(text, bytes) else text.encode("utf-8", "backslashreplace")
            for text in strings
        ]
        offsets = np.fromiter(itertools.accumulate(map(len, encoded), initial=0), np.int64)
        return cls(offsets, np.frombuffer(b"".join(encoded), np.uint8), codes)

    def __len__(self) -> int:
        return len(self.offsets) - 1 if self.codes is None else len(self.codes)

    def tolist(self) -> list[str]:
        """The rows as Python strings; NULL is the empty string."""
        data = self.data.tobytes()
        strings = [decode_text(data[a:b]) for a, b in itertools.pairwise(self.offsets.tolist())]
        if self.codes is None:
            return strings
        return [strings[code] if code >= 0 else "" for code in self.codes.tolist()]

    def factorize(self) -> tuple[Ints, list[str]]:
        """Each row's index into a list of the distinct strings, for a column as it was read."""
        codes, first = number_distinct(self.offsets, self.data)
        data = self.data.tobytes()
        bounds = zip(self.offsets[first].tolist(), self.offsets[first + 1].tolist(), strict=True)
        return codes, [decode_text(data[a:b]) for a, b in bounds]


def number_distinct(offsets: Ints, data: NDArray[Any]) -> tuple[Ints, Ints]:
    """Numbers runs of bytes in order of appearance: each run's code, and each code's first run."""
    codes, first = np.empty((2, len(offsets) - 1), np.int64)
    count = _library().gputap_factorize(
        offsets.ctypes.data, data.ctypes.data, len(codes), codes.ctypes.data, first.ctypes.data
    )
    if count < 0:
        raise MemoryError
    return codes, first[:count]


class Blobs(Texts):
    """Laid out as `Texts`, but stored as BLOBs."""


Column: TypeAlias = NDArray[Any] | Texts


class _Column(ctypes.Structure):
    _fields_ = (("kind", c_int64), ("values", c_void_p), ("data", c_void_p), ("codes", c_void_p))


@functools.cache
def _library() -> ctypes.CDLL:
    library = _native.load("datapath")
    for name, result, parameters in (
        ("open", c_int, (c_char_p, POINTER(c_void_p))),
        ("close", c_int, (c_void_p,)),
        ("error", c_char_p, (c_void_p,)),
        ("execute", c_int, (c_void_p, c_char_p)),
        ("insert", c_int, (c_void_p, c_char_p, c_char_p, POINTER(_Column), c_int, c_int64)),
        ("query", c_void_p, (c_void_p, c_char_p)),
        ("fetch", c_int64, (c_void_p, POINTER(_Column), c_int, c_int64)),
        ("end_query", None, (c_void_p,)),
    ):
        function = getattr(library, f"gputap_sqlite_{name}")
        function.restype, function.argtypes = result, parameters
    library.gputap_factorize.restype = c_int64
    library.gputap_factorize.argtypes = (c_void_p, c_void_p, c_int64, c_void_p, c_void_p)
    return library


class Connection:
    def __init__(self, uri: str) -> None:
        self._library = _library()
        self._handle = c_void_p()
        try:
            self._check(self._library.gputap_sqlite_open(uri.encode(), byref(self._handle)) == 0)
        except SqliteError:
            self.close()
            raise

    def close(self) -> None:
        self._library.gputap_sqlite_close(self._handle)
        self._handle = c_void_p()

    def execute(self, script: str) -> None:
        self._check(self._library.gputap_sqlite_execute(self._handle, script.encode()) == 0)

    def insert(self, prefix: str, row: str, columns: Sequence[Column], count: int) -> None:
        """Runs `prefix` followed by `count` copies of `row`, which has one `?` per column."""
        kept = [_contiguous(column) for column in columns]
        described = (_Column * len(kept))(*map(_describe, kept))
        status = self._library.gputap_sqlite_insert(
            self._handle, prefix.encode(), row.encode(), described, len(kept), count
        )
        self._check(status == 0)

    def fetch(self, sql: str, kinds: Sequence[Kind], rows: int) -> Iterator[list[Column]]:
        """Yields the result as columns, `rows` at a time. NULL is `model.NULL`, NaN or ''."""
        query = self._library.gputap_sqlite_query(self._handle, sql.encode())
        self._check(query is not None)
        try:
            count = rows
            while count == rows:
                arrays = [
                    np.empty(rows + 1, np.float64 if k == "real" else np.int64) for k in kinds
                ]
                described = (_Column * len(kinds))(
                    *(_Column(_KINDS[k], a.ctypes.data) for k, a in zip(kinds, arrays, strict=True))
                )
                count = self._library.gputap_sqlite_fetch(query, described, len(kinds), rows)
                self._check(count >= 0)
                if count:
                    yield [_collect(c, a, count) for c, a in zip(described, arrays, strict=True)]
        finally:
            self._library.gputap_sqlite_end_query(query)

    def _check(self, succeeded: bool) -> None:
        if not succeeded:
            raise SqliteError(decode_text(self._library.gputap_sqlite_error(self._handle)))


def _contiguous(column: Column) -> Column:
    if not isinstance(column, Texts):
        return np.ascontiguousarray(column, np.float64 if column.dtype.kind == "f" else np.int64)
    codes = None if column.codes is None else np.ascontiguousarray(column.codes, np.int64)
    if codes is not None and codes.max(initial=-1) >= len(column.offsets) - 1:
        raise ValueError("a text code is out of range")
    return type(column)(np.ascontiguousarray(column.offsets, np.int64), column.data, codes)


def _describe(column: Column) -> _Column:
    if not isinstance(column, Texts):
        return _Column(_KINDS["real" if column.dtype.kind == "f" else "int"], column.ctypes.data)
    kind = _KINDS["blob" if isinstance(column, Blobs) else "text"]
    codes = None if column.codes is None else column.codes.ctypes.data
    return _Column(kind, column.offsets.ctypes.data, column.data.ctypes.data, codes)


def _collect(described: _Column, values: NDArray[Any], count: int) -> Column:
    if described.kind in (_KINDS["int"], _KINDS["real"]):
        return values[:count]
    data = ctypes.string_at(described.data, int(values[count]))
    return Texts(values[: count + 1], np.frombuffer(data, np.uint8))
