"""Runs the user's SQL over a trace, which it cannot change."""

import itertools
import re
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gputap.errors import TraceError
from gputap.model import decode_text
from gputap.store.connections import read_only_uri
from gputap.store.layout import find_processes
from gputap.store.merge import merge
from gputap.store.reader import ProcessTrace

_STEPS_BETWEEN_SIGNAL_CHECKS = 100_000
_READING_PRAGMAS = {"table_info", "table_xinfo", "table_list", "foreign_key_list", "index_list"}
_EVENT_VIEWS = {
    *("regions", "region_args", "samples", "kernels"),
    *("memory_copies", "memory_allocations", "pmc_events"),
}
_HINTS = {
    "no such table": ". SELECT name FROM sqlite_master WHERE type = 'view' lists what there is",
    "readonly": ". A trace is never changed; CREATE TEMP VIEW and CREATE TEMP TABLE work",
    "is a view": ". A trace is never changed",
    "authoriz": ". Only queries and temporary tables or views are allowed",
}


@dataclass(frozen=True)
class Cursor:
    """The rows of a query, read as they are asked for."""

    columns: list[str]
    rows: Iterator[tuple[Any, ...]]


@contextmanager
def run_query(processes: Sequence[ProcessTrace], sql: str, script: str = "") -> Iterator[Cursor]:
    """`script` runs first, and may define temporary views. Read the rows inside the block."""
    with ExitStack() as stack:
        path = processes[0].tables.path
        if not _is_one_whole_file(processes):
            path = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="gputap-")), "all.db"
            )
            merge(processes, path, as_stored=True)
        connection = stack.enter_context(closing(sqlite3.connect(read_only_uri(path), uri=True)))
        connection.text_factory = decode_text
        connection.set_authorizer(_authorize)
        # Python handles Ctrl-C only while it runs code of its own.
        connection.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNAL_CHECKS)
        try:
            connection.executescript(script)
            words = re.findall(r"\w+", f"{script} {sql}".lower())
            if sum(word in _EVENT_VIEWS for word in words) > 1:
                _index_views_in_joins(connection)
            cursor = connection.execute(sql)
            yield Cursor([column[0] for column in cursor.description or ()], cursor)
        except (sqlite3.Error, UnicodeError) as error:
            cause = " ".join(str(error).split())
            if cause == "interrupted":
                raise KeyboardInterrupt from None
            hint = next((hint for sign, hint in _HINTS.items() if sign in cause), "")
            raise TraceError(f"the query failed: {cause}{hint}") from error


def _index_views_in_joins(connection: sqlite3.Connection) -> None:
    """Shadows each view of events with one that SQLite cannot flatten into a join.

    A trace has no statistics, so the planner takes `guid` to be selective, and a flattened join on
    it is quadratic. A view with a LIMIT is computed once, and indexed on the columns of the join.
    """
    views = connection.execute("SELECT name FROM main.sqlite_master WHERE type = 'view'").fetchall()
    for name in _EVENT_VIEWS & {name for (name,) in views}:
        connection.execute(
            f"CREATE TEMP VIEW IF NOT EXISTS {name} AS SELECT * FROM main.{name} LIMIT -1"
        )


def unique_names(columns: Sequence[str]) -> list[str]:
    """A name that comes again gets a number, as in SQLite's views: `name`, `name:1`."""
    names: list[str] = []
    for column in columns:
        numbered = (f"{column}:{number}" for number in itertools.count(1))
        free = (name for name in numbered if name not in names and name not in columns)
        names.append(next(free) if column in names else column)
    return names


def _is_one_whole_file(processes: Sequence[ProcessTrace]) -> bool:
    path = processes[0].tables.path
    is_alike = all(p.tables.path == path and p.tables.window is None for p in processes)
    return is_alike and len(processes) == len(find_processes(path))


def _authorize(action: int, first: str | None, *_: str | None) -> int:
    """The file is open read-only. ATTACH, which VACUUM INTO also uses, could write another."""
    is_setting = action == sqlite3.SQLITE_PRAGMA and (first or "").lower() not in _READING_PRAGMAS
    return (
        sqlite3.SQLITE_DENY if is_setting or action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK
    )
