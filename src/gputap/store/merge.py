"""Joins processes into one database as AMD's tools do: each keeps its own suffixed tables."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from gputap.errors import TraceError
from gputap.store import rocpd, schema
from gputap.store.connections import connect, read_only_uri
from gputap.store.reader import ProcessTrace
from gputap.store.renumbering import Renumbering
from gputap.store.tables import Tables, literal, quote
from gputap.store.upgrade import upgrade

# SQLite allows 500 terms in one compound query.
_TERMS = 400
_SCHEMA_ROWS = 500
_WORD = re.compile(r"\brocpd_\w+")


def merge(processes: Sequence[ProcessTrace], path: Path, *, as_stored: bool = False) -> None:
    """Writes the selected rows of each process to a new file.

    Unless `as_stored`, what gputap wrote is put in the form that AMD's tools need.
    """
    suffixes = _suffixes(processes)
    written: dict[str, ProcessTrace] = {}
    with closing(sqlite3.connect(path.absolute().as_uri(), uri=True, isolation_level=None)) as out:
        source = path
        try:
            out.executescript(
                f"PRAGMA page_size = {_page_bytes(processes)}; PRAGMA journal_mode = OFF;"
                " PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON"
            )
            parked = _ParkedSchema(out)
            for source, held in groupby(suffixes.items(), lambda item: item[1].tables.path):
                out.execute("ATTACH ? AS source", [read_only_uri(source)])
                definitions = dict(out.execute("SELECT name, sql FROM source.sqlite_master"))
                for suffix, process in held:
                    tables = replace(process.tables, hides_placeholders=False)
                    is_adapted = tables.format_version > 0 and not as_stored
                    renumbering = Renumbering(tables) if is_adapted else None
                    _copy(out, tables, suffix, definitions, renumbering)
                    if is_adapted and tables.format_version == 1:
                        tables = upgrade(out, tables, suffix)
                    written[suffix] = ProcessTrace(tables)
                    parked.park_if_large()
                out.execute("DETACH source")
            parked.restore()
            _create_views(out, written)
        except sqlite3.Error as error:
            cause = " ".join(str(error).split())
            raise TraceError(f"cannot copy {source} to the output: {cause}") from error
        except UnicodeError as error:
            raise TraceError(f"cannot copy {source}: its schema is damaged") from error


def _page_bytes(processes: Sequence[ProcessTrace]) -> int:
    size = sum(path.stat().st_size for path in {process.tables.path for process in processes})
    is_small = size < len(processes) * schema.SMALL_DATABASE_BYTES
    return schema.SMALL_PAGE_BYTES if is_small else schema.LARGE_PAGE_BYTES


class _ParkedSchema:
    """Hides finished tables from SQLite, whose CREATE TABLE takes time in proportion to them."""

    def __init__(self, out: sqlite3.Connection) -> None:
        self._out = out
        self._rows: dict[str, list[tuple[object, ...]]] = {}

    def park_if_large(self) -> None:
        if self._out.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] < _SCHEMA_ROWS:
            return
        has_sequence = "SELECT name FROM sqlite_master WHERE name = 'sqlite_sequence'"
        tables = [name for (name,) in self._out.execute(has_sequence)]
        with self._editing():
            for table in (*tables, "sqlite_master"):
                rows = f"FROM main.{table} WHERE name != 'sqlite_sequence'"
                self._rows.setdefault(table, []).extend(self._out.execute(f"SELECT * {rows}"))
                self._out.execute(f"DELETE {rows}")

    def restore(self) -> None:
        with self._editing():
            for table, rows in self._rows.items():
                slots = "?, ?" if table == "sqlite_sequence" else "?, ?, ?, ?, ?"
                self._out.executemany(f"INSERT INTO main.{table} VALUES ({slots})", rows)

    @contextmanager
    def _editing(self) -> Iterator[None]:
        self._out.executescript("PRAGMA writable_schema = ON; BEGIN")
        yield
        self._out.executescript("PRAGMA writable_schema = RESET")


def _suffixes(processes: Sequence[ProcessTrace]) -> dict[str, ProcessTrace]:
    found: dict[str, ProcessTrace] = {}
    for process in processes:
        suffix = process.tables.suffix or schema.suffix_of(re.sub(r"\W", "_", process.info.guid))
        if suffix in found:
            raise TraceError(
                f"{found[suffix].tables.path} and {process.tables.path} hold the same recording"
                f" of process {process.info.pid}; name only one of them"
            )
        found[suffix] = process
    return found


def _copy(
    out: sqlite3.Connection,
    tables: Tables,
    suffix: str,
    definitions: dict[str, str],
    renumbering: Renumbering | None,
) -> None:
    out.execute("BEGIN")
    if renumbering:
        renumbering.prepare(out)
    if tables.window:
        out.execute("CREATE TEMP TABLE kept (id INTEGER PRIMARY KEY)")
        for table in tables.columns:
            if tables.time_columns(table) and tables.has(table, "event_id"):
                rows = tables.source(table, "event_id NOT NULL")
                out.execute(f"INSERT OR IGNORE INTO kept SELECT event_id FROM source.{rows}")
    for table in tables.columns:
        definition = definitions[table + tables.suffix]
        if not tables.suffix:
            definition = _WORD.sub(lambda word: word[0] + suffix, definition)
        out.execute(definition)
        where = "1"
        if tables.window and not tables.time_columns(table) and (key := tables.event_column(table)):
            where = f"{key} IS NULL OR {key} IN kept"
        whole = quote(table + tables.suffix)
        # Without a WHERE, SQLite copies records without decoding them.
        rows = tables.source(table, f"({where})") if tables.window else whole
        cells = renumbering.cells(table) if renumbering else "*"
        out.execute(f"INSERT INTO main.{quote(table + suffix)} SELECT {cells} FROM source.{rows}")
    out.executescript("DROP TABLE IF EXISTS temp.kept")


def _create_views(out: sqlite3.Connection, processes: dict[str, ProcessTrace]) -> None:
    views: dict[str, str] = {}
    for table in dict.fromkeys(name for p in processes.values() for name in p.tables.columns):
        holders = {s: p for s, p in processes.items() if p.tables.has(table)}
        names = dict.fromkeys(name for p in holders.values() for name in p.tables.columns[table])
        if table.startswith("gputap_"):
            names = {"guid": None, **names}
        views[table] = _union(_padded(p, table, s, names) for s, p in holders.items())
    for table, columns in rocpd.TABLE_COLUMNS.items():
        nothing = ", ".join(f"NULL AS {quote(name)}" for name in ("id", "guid", *columns))
        views.setdefault(table, f"SELECT {nothing} WHERE 0")
    for name, query in schema.view_queries().items():
        # A join of unions is slow, and a union of joins is not.
        joined = set(_WORD.findall(query))
        having = [s for s, p in processes.items() if all(map(p.tables.has, joined))]
        is_split = joined and having and len(processes) > 1
        views[name] = _union(_suffixed(query, s) for s in having) if is_split else query
    out.execute("BEGIN")
    for name, query in views.items():
        out.execute(f"CREATE VIEW {quote(name)} AS {query}")
    for definition in _other_views(processes.values(), views):
        out.execute(definition)
    out.execute("COMMIT")


def _padded(process: ProcessTrace, table: str, suffix: str, names: Iterable[str]) -> str:
    """Dialects differ in their columns, and our own tables leave the guid out."""

    def cell(name: str) -> str:
        if process.tables.has(table, name):
            return quote(name)
        return f"{literal(process.info.guid) if name == 'guid' else 'NULL'} AS {quote(name)}"

    return f"SELECT {', '.join(map(cell, names))} FROM {quote(table + suffix)}"


def _suffixed(query: str, suffix: str) -> str:
    return _WORD.sub(lambda word: quote(word[0] + suffix), query)


def _union(queries: Iterable[str]) -> str:
    terms = list(queries)
    if len(terms) <= _TERMS:
        return "\nUNION ALL ".join(terms)
    groups = (terms[first : first + _TERMS] for first in range(0, len(terms), _TERMS))
    return _union(f"SELECT * FROM ({_union(group)})" for group in groups)


def _other_views(processes: Iterable[ProcessTrace], ours: Iterable[str]) -> list[str]:
    """Those that the inputs came with, unless they are about one process's own tables."""
    taken, found = {name.lower() for name in ours}, dict[str, str]()
    for path, suffix in {p.tables.path: p.tables.suffix for p in processes}.items():
        with connect(path) as connection:
            for name, definition in connection.execute(
                "SELECT lower(name), sql FROM sqlite_master WHERE type = 'view'"
            ):
                if name not in taken and not (suffix and suffix in definition):
                    found.setdefault(name, definition)
    return list(found.values())
