"""Reads the tables of another tool's database, whose columns vary with the tool's version."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gputap._native.sqlite import Kind
from gputap.store.connections import connect, connect_natively
from gputap.store.tables import CHUNK_ROWS, quote

_TEXT_COLUMNS = frozenset({"text", "value", "name", "string"})


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.columns: dict[str, set[str]] = {}
        for table, column in self._select(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
            " WHERE t.type = 'table' AND t.rootpage > 0"
        ):
            self.columns.setdefault(str(table), set()).add(column)

    def count(self, table: str) -> int:
        return int(self._select(f"SELECT count(*) FROM {quote(table)}")[0][0])

    def chunks(self, table: str, names: str) -> Iterator[dict[str, Any]]:
        """Columns of integers, or of `Texts` for the few that hold text. What lacks is NULL."""
        if table not in self.columns:
            return
        wanted = names.split()
        cells = ", ".join(quote(n) if n in self.columns[table] else "NULL" for n in wanted)
        kinds: list[Kind] = ["text" if name in _TEXT_COLUMNS else "int" for name in wanted]
        with connect_natively(self.path) as connection:
            for chunk in connection.fetch(f"SELECT {cells} FROM {quote(table)}", kinds, CHUNK_ROWS):
                yield dict(zip(wanted, chunk, strict=True))

    def rows(self, table: str, names: str) -> Iterator[tuple[Any, ...]]:
        for chunk in self.chunks(table, names):
            yield from zip(*(column.tolist() for column in chunk.values()), strict=True)

    def _select(self, sql: str) -> list[tuple[Any, ...]]:
        with connect(self.path) as connection:
            return connection.execute(sql).fetchall()
