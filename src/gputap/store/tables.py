"""Read-only access to the tables of one process in a database file."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from gputap._native.sqlite import Ints, Kind
from gputap.errors import TraceError
from gputap.model import NULL
from gputap.store import placeholders
from gputap.store.columns import find_rows, pick
from gputap.store.connections import connect, connect_natively
from gputap.store.zones import SAMPLE_STEP, Zones, runs_of

CHUNK_ROWS = 1 << 16
_LARGEST = 2**63 - 1
_KEYED_BY_EVENT = (
    *("rocpd_event", "gputap_call", "gputap_graph_node", "gputap_collective"),
    "gputap_operator",
)


@dataclass(frozen=True)
class Declared:
    """What the schema says about a column."""

    type: str
    is_required: bool


@dataclass(frozen=True)
class Window:
    """A span of time, both ends included."""

    start_ns: int
    end_ns: int
    keeps_crossing: bool = True


class _Cache(dict[str, Any]):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Another process works it out again: it can be large, and hold locks."""
        return type(self), ()


@dataclass(frozen=True)
class Tables:
    """Holds no open file, so it can be sent to another process. Names carry no suffix.

    Every read leaves out the rows whose time is outside `window`, and those that start outside
    `starts`. Tables and rows with no time stay.
    """

    path: Path
    suffix: str
    columns: Mapping[str, Mapping[str, Declared]]
    imported_from: tuple[Path, ...] = ()
    window: Window | None = None
    starts: tuple[int, int] | None = None
    shift_ns: int = 0
    """What `shifted` adds. Reads give the stored times."""
    derived: dict[str, Any] = field(default_factory=_Cache, compare=False)
    """What was worked out from the whole process, such as its steps. Its windows share it."""
    region_filter: str | None = None
    """A condition that every read of rocpd_region applies."""
    format_version: int = 0
    """Zero for a file by AMD's tools."""
    hides_placeholders: bool = False
    """Reads then leave out the placeholder rows, and give NULL for a reference to one."""
    _zones: dict[tuple[str, str], Zones] = field(default_factory=dict, compare=False)

    def unselected(self) -> Self:
        return replace(self, window=None, starts=None)

    def shifted(self, times: Ints) -> Ints:
        """As an export writes them: on the clock of the whole job."""
        return np.where(times >= 0, times + self.shift_ns, times) if self.shift_ns else times

    def has(self, table: str, column: str | None = None) -> bool:
        return table in self.columns and (column is None or column in self.columns[table])

    def rows(self, table: str, where: str = "1") -> list[dict[str, Any]]:
        """The rows of a small table, with the declared types; none if the file lacks the table."""
        if not self.has(table):
            return []
        declared = self.columns[table]
        cells = ", ".join(
            _typed(self._cell(table, name), column.type) for name, column in declared.items()
        )
        rows = self.select(cells, table, where)
        for index, (name, column) in enumerate(declared.items()):
            if column.is_required and any(row[index] is None for row in rows):
                raise TraceError(f"{self.path} is damaged: a row of {table} has no {name}")
        return [dict(zip(declared, row, strict=True)) for row in rows]

    def select(self, cells: str, table: str, where: str = "1") -> list[tuple[Any, ...]]:
        """A few rows of SQL expressions, such as `min(start)`, over a table that exists."""
        with connect(self.path) as connection:
            return connection.execute(f"SELECT {cells} FROM {self.source(table, where)}").fetchall()

    def chunks(
        self, table: str, kinds: Mapping[str, Kind], where: str = "1", events: Ints | None = None
    ) -> Iterator[dict[str, Any]]:
        """Yields bounded chunks of arrays and `Texts`. A column that the file lacks is NULL.

        With `events`, only the rows of these event ids and some of their neighbours are read.
        """
        if not self.has(table):
            return
        cells = ", ".join(
            self._cell(table, name) if self.has(table, name) else "NULL" for name in kinds
        )
        queries = [
            f"SELECT {cells} FROM {self.source(table, f'{rows} AND ({where})')}"
            for rows in self._row_ranges(table, events)
        ]
        for columns in self._fetch(queries, list(kinds.values())):
            yield dict(zip(kinds, columns, strict=True))

    def integers(
        self, table: str, *names: str, where: str = "1", events: Ints | None = None
    ) -> list[Ints]:
        """Whole integer columns, in the order named."""
        return self.arrays(table, dict.fromkeys(names, "int"), where, events)

    def arrays(
        self, table: str, kinds: Mapping[str, Kind], where: str = "1", events: Ints | None = None
    ) -> list[Any]:
        """Whole integer and real columns, in the order named."""
        chunks = list(self.chunks(table, kinds, where, events))
        return [
            np.concatenate([np.empty(0, _DTYPES[kind]), *(chunk.pop(name) for chunk in chunks)])
            for name, kind in kinds.items()
        ]

    def of_events(self, table: str, events: Ints, *names: str, missing: int = NULL) -> list[Ints]:
        """Integer columns of a table that is keyed by event, with a row for each of `events`."""
        ids, *columns = self.integers(table, "id", *names, events=events)
        rows = find_rows(ids, events)
        return [pick(column, rows, missing) for column in columns]

    def count(self, table: str, most: int) -> int:
        """Its selected rows, but no more than `most`."""
        with connect(self.path) as connection:
            rows = f"SELECT 1 FROM {self.source(table)} LIMIT {most}"
            return int(connection.execute(f"SELECT count(*) FROM ({rows})").fetchone()[0])

    def is_empty(self, table: str) -> bool:
        return not self.has(table) or not self.select("1", table, "1 LIMIT 1")

    def time_columns(self, table: str) -> tuple[str, str] | None:
        """The columns that hold when a row of a table of events starts and ends."""
        if self.has(table, "timestamp"):
            return "timestamp", "timestamp"
        if self.has(table, "start") and self.has(table, "end") and "_info_" not in table:
            return "start", '"end"'
        return None

    def event_column(self, table: str) -> str | None:
        if table in _KEYED_BY_EVENT:
            return "id"
        return "event_id" if self.has(table, "event_id") else None

    def source(self, table: str, where: str = "1") -> str:
        """What follows FROM in a query of the table's selected rows."""
        terms = [self.region_filter] if self.region_filter and table == "rocpd_region" else []
        if self.hides_placeholders:
            terms += placeholders.real_rows(table)
        if times := self.time_columns(table):
            if self.window:
                early, late = reversed(times) if self.window.keeps_crossing else times
                inside = f"{early} >= {self.window.start_ns} AND {late} <= {self.window.end_ns}"
                terms.append(f"ifnull({inside}, 1)")
            if self.starts:
                terms.append(f"{times[0]} BETWEEN {self.starts[0]} AND {self.starts[1]}")
        return f"{quote(table + self.suffix)} WHERE {' AND '.join([*terms, where])}"

    def split(self, tables: list[str], size: int) -> list[Self]:
        """Parts in time order, in each of which about `size` rows of these tables start."""
        timed = {name: times[0] for name in tables if (times := self.time_columns(name))}
        if sum(self.count(name, size + 1) for name in timed) <= size:
            return [self]
        starts = np.sort(np.concatenate([self._zones_of(*item).sample for item in timed.items()]))
        if self.window:
            starts = starts[(starts >= self.window.start_ns) & (starts <= self.window.end_ns)]
        step = max(size // SAMPLE_STEP, 1)
        cuts = sorted({NULL, *starts[step::step].tolist(), _LARGEST + 1})
        return [replace(self, starts=(low, after - 1)) for low, after in itertools.pairwise(cuts)]

    def _cell(self, table: str, column: str) -> str:
        cell = quote(column)
        return placeholders.masked(table, column, cell) if self.hides_placeholders else cell

    def _row_ranges(self, table: str, events: Ints | None) -> list[str]:
        if events is not None and (column := self.event_column(table)):
            wanted = np.sort(events[events != NULL], kind="stable")
            if len(wanted) == 0:
                return []
            runs = runs_of(wanted) if column == "id" else self._zones_of(table, column).near(wanted)
        elif self.starts and (times := self.time_columns(table)):
            runs = self._zones_of(table, times[0]).between(*self.starts)
        else:
            return ["1"]
        return [f"rowid BETWEEN {first} AND {last}" for first, last in runs]

    def _zones_of(self, table: str, column: str) -> Zones:
        if (table, column) not in self._zones:
            query = f"SELECT rowid, {column} FROM {quote(table + self.suffix)}"
            self._zones[table, column] = Zones.of(self._fetch([query], ["int", "int"]))
        return self._zones[table, column]

    def _fetch(self, queries: list[str], kinds: list[Kind]) -> Iterator[list[Any]]:
        if not queries:
            return
        with connect_natively(self.path) as connection:
            for query in queries:
                yield from connection.fetch(query, kinds, CHUNK_ROWS)


_DTYPES: dict[Kind, type] = {"int": np.int64, "real": np.float64}


def _typed(cell: str, declared: str) -> str:
    """SQLite lets any column hold any type, and a damaged file does."""
    if "INT" in declared:
        return f"CAST({cell} AS INTEGER)"
    if declared == "REAL":
        return f"CAST({cell} AS REAL)"
    return f"CAST({cell} AS TEXT)" if declared in ("TEXT", "JSONB") else cell


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
