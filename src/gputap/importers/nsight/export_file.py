"""Reads the tables of an Nsight Systems export, whose columns vary with its version."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from gputap._native.sqlite import Connection, Kind, SqliteError
from gputap.errors import TraceError
from gputap.model import decode_text
from gputap.store.tables import CHUNK_ROWS, quote, read_only_uri

_TEXT_COLUMNS = frozenset({"text", "value", "name"})


class ExportFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.columns: dict[str, set[str]] = {}
        for table, column in self._select(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
            " WHERE t.type = 'table' AND t.rootpage > 0"
        ):
            self.columns.setdefault(str(table), set()).add(column)

    @property
    def is_nsight(self) -> bool:
        return "StringIds" in self.columns

    def count(self, table: str) -> int:
        return int(self._select(f"SELECT count(*) FROM {quote(table)}")[0][0])

    def chunks(self, table: str, names: str) -> Iterator[dict[str, Any]]:
        """Columns of integers, or of `Texts` for the few that hold text. What lacks is NULL."""
        if table not in self.columns:
            return
        wanted = names.split()
        cells = ", ".join(quote(n) if n in self.columns[table] else "NULL" for n in wanted)
        kinds: list[Kind] = ["text" if name in _TEXT_COLUMNS else "int" for name in wanted]
        with self._explained(), closing(Connection(read_only_uri(self.path))) as connection:
            for chunk in connection.fetch(f"SELECT {cells} FROM {quote(table)}", kinds, CHUNK_ROWS):
                yield dict(zip(wanted, chunk, strict=True))

    def rows(self, table: str, names: str) -> Iterator[tuple[Any, ...]]:
        for chunk in self.chunks(table, names):
            yield from zip(*(column.tolist() for column in chunk.values()), strict=True)

    def _select(self, sql: str) -> list[tuple[Any, ...]]:
        with self._explained(), closing(sqlite3.connect(read_only_uri(self.path), uri=True)) as db:
            db.text_factory = decode_text
            return db.execute(sql).fetchall()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, SqliteError, UnicodeDecodeError) as error:
            cause = " ".join(str(error).split())
            raise TraceError(
                f"cannot read {self.path}: it is cut short or damaged ({cause})"
            ) from error
