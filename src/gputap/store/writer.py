"""Writes one process's database. Every recorder and importer goes through here."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gputap._native.sqlite import Blobs, Column, Connection, Ints, SqliteError, Texts
from gputap.errors import TraceError
from gputap.model import NULL, Loss, Note
from gputap.store import placeholders, rocpd, schema
from gputap.store.columns import distinct_rows
from gputap.store.stacks import StackTree

Scalar: TypeAlias = int | float | str | bytes | None
Value: TypeAlias = Column | Sequence[Scalar] | Scalar

NODE_ROW = 1


@dataclass(frozen=True)
class Machine:
    hostname: str
    system_name: str | None = None
    release: str | None = None
    version: str | None = None
    hardware_name: str | None = None


class DatabaseWriter:
    """Appends rows in bulk. It fills in `nid` and `pid`, and interns strings."""

    def __init__(self, connection: Connection) -> None:
        self.guid = _new_guid()
        self.process_row = 1
        """Set it to the pid before any insert: AMD's tools mix up processes that share one."""
        self._connection = connection
        self._suffix = schema.suffix_of(self.guid)
        self._strings = {"": placeholders.EMPTY_STRING_ROW}
        self._texts = [""]
        self._next_event = 1
        self.metadata: dict[str, str | int] = {"format_version": schema.FORMAT_VERSION}
        self.losses: dict[str, Loss] = {}
        self.notes: list[Note] = []
        self.stacks = StackTree()
        connection.execute(
            f"PRAGMA page_size = {schema.LARGE_PAGE_BYTES};"
            " PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
            + schema.create_database(self.guid)
        )

    def describe_process(self, machine: Machine, pid: int, **columns: Scalar) -> None:
        """Call once. `columns` are those of rocpd_info_process."""
        # The real machine id is confidential, and people publish these files.
        digest = hashlib.sha256(machine.hostname.encode("utf-8", "backslashreplace")).hexdigest()
        node = {"hash": int(digest[:15], 16), "machine_id": digest[:32], **vars(machine)}
        self.insert("rocpd_info_node", id=NODE_ROW, **node)
        self.insert("rocpd_info_process", id=self.process_row, pid=pid, **columns)

    def string(self, text: str) -> int:
        """The rocpd_string row of `text`."""
        row = self._strings.setdefault(text, len(self._texts))
        if row == len(self._texts):
            self._texts.append(text)
        return row

    def strings(self, texts: Iterable[str]) -> Ints:
        return np.fromiter(map(self.string, texts), np.int64)

    def marker_extdata(self, name_ids: Ints) -> Texts:
        """For the events of markers with these names. AMD's tools look there for the text."""
        index, distinct = distinct_rows(name_ids)
        # As rocpd_string holds them: a lone surrogate is not valid in JSON.
        names = (
            self._texts[row].encode("utf-8", "backslashreplace").decode() for (row,) in distinct
        )
        return Texts.of((f'{{"message":{json.dumps(name)}}}' for name in names), index)

    def add_events(self, count: int, **columns: Value) -> Ints:
        """Appends `count` rocpd_event rows and returns their ids."""
        ids = np.arange(self._next_event, self._next_event + count, dtype=np.int64)
        self._next_event += count
        zeros: dict[str, Value] = {"stack_id": 0, "parent_stack_id": 0, "correlation_id": 0}
        self.insert("rocpd_event", id=ids, **(zeros | columns))
        return ids

    def lose(self, name: str, count: int = 1, detail: str = "") -> None:
        if count:
            earlier = self.losses.get(name, Loss(name, 0, detail))
            self.losses[name] = Loss(name, earlier.count + int(count), earlier.detail or detail)

    def note(self, topic: str, text: str) -> None:
        if Note(topic, text) not in self.notes:
            self.notes.append(Note(topic, text))

    def insert(self, table: str, /, **columns: Value) -> None:
        """Appends rows, given as arrays, `Texts` or lists of one length.

        A scalar stands for the same value in every row; with only scalars there is one row.
        `model.NULL`, NaN and None are stored as NULL.
        """
        owned = rocpd.TABLE_COLUMNS.get(table, ())
        owners: dict[str, Value] = {"nid": NODE_ROW, "pid": self.process_row}
        owners = {name: row for name, row in owners.items() if name in owned}
        columns = {**owners, **placeholders.DEFAULTS.get(table, {}), **columns}
        lengths = {len(v) for v in columns.values() if isinstance(v, _MANY)} or {1}
        if len(lengths) > 1:
            raise ValueError(f"columns of {table} differ in length: {sorted(lengths)}")
        count = lengths.pop()
        cells: list[str] = []
        bound: list[Column] = []
        for value in columns.values():
            if isinstance(value, int | np.integer):
                cells.append("NULL" if value == NULL else str(_signed(int(value))))
            else:
                cells.append("?")
                bound.append(_as_column(value, count))
        names = ", ".join(f'"{name}"' for name in columns)
        # OR FAIL spares SQLite a statement journal; a failed file is thrown away whole.
        prefix = f"INSERT OR FAIL INTO `{table}{self._suffix}` ({names}) VALUES "
        self._connection.insert(prefix, f"({','.join(cells)})", bound, count)

    def insert_rows(self, table: str, rows: Sequence[Mapping[str, Scalar]]) -> None:
        """As `insert`, for a few rows that all have the same keys."""
        if rows:
            self.insert(table, **{name: [row[name] for row in rows] for name in rows[0]})

    def _finish(self) -> None:
        major, minor, patch = rocpd.VERSION
        tags = {
            "schema_version": f"{major}.{minor}.{patch}",
            "schema_version_major": str(major),
            "schema_version_minor": str(minor),
            "schema_version_patch": str(patch),
            "uuid": self._suffix,
            "guid": self.guid,
        }
        self.insert("rocpd_metadata", tag=list(tags), value=list(tags.values()))
        self.insert("rocpd_string", id=range(len(self._texts)), string=self._texts)
        values = [str(value) for value in self.metadata.values()]
        self.insert("gputap_metadata", tag=list(self.metadata), value=values)
        self.insert_rows("gputap_loss", [vars(loss) for loss in self.losses.values()])
        self.insert_rows("gputap_note", [vars(note) for note in self.notes])
        for table, rows in self.stacks.tables().items():
            self.insert_rows(table, rows)
        self._connection.execute(placeholders.fill_script(self._suffix) + "COMMIT")

    def _shrink(self) -> None:
        """Large pages are quicker to write, but each of some 50 tables takes at least one."""
        self._connection.execute(
            f"PRAGMA page_size = {schema.SMALL_PAGE_BYTES}; PRAGMA temp_store = MEMORY; VACUUM"
        )


@contextmanager
def create_database(path: Path, *, is_temporary: bool = False) -> Iterator[DatabaseWriter]:
    """Yields a writer. `path` appears, or is replaced, only when the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        connection = Connection(partial.absolute().as_uri())
        try:
            writer = DatabaseWriter(connection)
            yield writer
            writer._finish()
            if not is_temporary and partial.stat().st_size < schema.SMALL_DATABASE_BYTES:
                writer._shrink()
        finally:
            connection.close()
        partial.replace(path)
    except SqliteError as error:
        raise TraceError(f"cannot write {path}: {error}") from error
    finally:
        partial.unlink(missing_ok=True)


_MANY = (np.ndarray, Texts, list, tuple, range)


def _signed(value: int) -> int:
    """SQLite's integers are signed, so an address or a mask with its top bit set wraps."""
    return value - 2**64 if value >= 2**63 else value


def _as_column(value: Any, count: int) -> Column:
    if isinstance(value, np.ndarray | Texts):
        return value
    if isinstance(value, str):
        return Texts.of([value], np.zeros(count, np.int64))
    cells: Any = value if isinstance(value, _MANY) else [value] * count
    kinds = set(map(type, cells))
    if kinds & {str, bytes}:
        codes = np.array([-1 if cell is None else row for row, cell in enumerate(cells)], np.int64)
        return (Blobs if bytes in kinds else Texts).of([cell or b"" for cell in cells], codes)
    if kinds & {float, np.float64}:
        return np.array(cells, np.float64)
    return np.array([NULL if cell is None else _signed(int(cell)) for cell in cells], np.int64)


def _new_guid() -> str:
    """A version 7 UUID, as rocprofv3 uses: milliseconds, then random bits."""
    raw = bytearray((time.time_ns() // 1_000_000).to_bytes(6) + os.urandom(10))
    raw[6] = 0x70 | raw[6] & 0x0F
    raw[8] = 0x80 | raw[8] & 0x3F
    return str(uuid.UUID(bytes=bytes(raw)))
