"""Read-only access to the tables of one process in a database file."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gputap._native.sqlite import Connection, Ints, Kind, SqliteError
from gputap.errors import TraceError
from gputap.model import decode_text

CHUNK_ROWS = 1 << 16


@dataclass(frozen=True)
class Tables:
    """Holds no open file, so it can be sent to another process. Names carry no suffix."""

    path: Path
    suffix: str
    columns: Mapping[str, tuple[str, ...]]

    def has(self, table: str, column: str | None = None) -> bool:
        return table in self.columns and (column is None or column in self.columns[table])

    def rows(self, table: str, where: str = "1") -> list[dict[str, Any]]:
        """The rows of a small table; none if the file lacks the table."""
        if not self.has(table):
            return []
        with _connect(self.path) as connection:
            cursor = connection.execute(f"SELECT * FROM {self._quoted(table)} WHERE {where}")
            names = [description[0] for description in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor]

    def chunks(
        self, table: str, kinds: Mapping[str, Kind], where: str = "1"
    ) -> Iterator[dict[str, Any]]:
        """Yields bounded chunks of arrays and `Texts`. A column that the file lacks is NULL."""
        if not self.has(table):
            return
        cells = ", ".join(f'"{name}"' if self.has(table, name) else "NULL" for name in kinds)
        sql = f"SELECT {cells} FROM {self._quoted(table)} WHERE {where}"
        with _explained(self.path), closing(Connection(read_only_uri(self.path))) as connection:
            for columns in connection.fetch(sql, list(kinds.values()), CHUNK_ROWS):
                yield dict(zip(kinds, columns, strict=True))

    def integers(self, table: str, *names: str, where: str = "1") -> list[Ints]:
        """Whole integer columns, in the order named."""
        chunks = list(self.chunks(table, dict.fromkeys(names, "int"), where))
        empty = np.empty(0, np.int64)
        return [np.concatenate([empty, *(chunk.pop(name) for chunk in chunks)]) for name in names]

    def _quoted(self, table: str) -> str:
        return quote(table + self.suffix)


def find_processes(path: Path) -> list[Tables]:
    """One entry per process in the file; a merged file holds several."""
    with _connect(path) as connection:
        found = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        names = [name for (name,) in found]
        prefix = "rocpd_metadata"
        suffixes = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        if not suffixes:
            raise TraceError(f"{path} is an SQLite file, but holds no rocpd tables")

        def columns(name: str) -> tuple[str, ...]:
            return tuple(row[1] for row in connection.execute(f"PRAGMA table_info({quote(name)})"))

        return [
            Tables(path, s, {n.removesuffix(s): columns(n) for n in names if n.endswith(s)})
            for s in suffixes
        ]


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def read_only_uri(path: Path) -> str:
    # `immutable` takes no lock and makes no side file, but would miss a write-ahead log's rows.
    has_log = path.with_name(path.name + "-wal").exists()
    return path.absolute().as_uri() + ("?mode=ro" if has_log else "?mode=ro&immutable=1")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, SqliteError) as error:
        raise TraceError(f"cannot read {path}: {error}") from error


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    with _explained(path), closing(sqlite3.connect(read_only_uri(path), uri=True)) as connection:
        connection.text_factory = decode_text
        yield connection
