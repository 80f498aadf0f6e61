"""Turns the updates of a spool into rows, while it is recorded.

Each update is ingested as a small spool, beside the earlier records that it refers to, and read as
any database is. Only the new rows are kept.
"""

import tempfile
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np

from gputap._native.spool import gather
from gputap._native.sqlite import Ints
from gputap.analysis.tables import UNKNOWN, read_table
from gputap.analysis.tables.model import Columns
from gputap.ingest.finish import write_spool
from gputap.ingest.live.history import History
from gputap.ingest.live.spans import UNFINISHED, SpanRecords
from gputap.ingest.operators import operator_keys
from gputap.spool.folder import Spool, explained
from gputap.spool.records import Records, Rows, constant
from gputap.spool.updates import SpoolUpdate
from gputap.store.columns import find_rows, look_up
from gputap.store.reader import read_database
from gputap.store.steps import assume_no_steps
from gputap.store.writer import create_database

_OF_SPANS = ("regions", "marks", "operators", "collectives")
TABLES = ("kernels", "copies", *_OF_SPANS, "counters", "metrics")

# An operator's phase can follow from those just after it.
_LOOK_AHEAD_NS = 50_000_000
# Beyond so many, their other records must have been dropped.
_MOST_UNFINISHED = 16_384
_MOST_CLONINGS = 8
_SIDES = ("source", "target")
_STARTS = ("Marker", "Call", "Operator", "CollectiveCall")


class LiveIngest:
    """For one process."""

    def __init__(self, tables: Collection[str]) -> None:
        self._tables = tables
        self._definitions = self._waiting = b""
        self._history = History()
        self._gpus: set[int] = set()
        self._dispatch_count = 0
        self._losses: Counter[str] = Counter()

    def add(self, update: SpoolUpdate) -> tuple[dict[str, Columns], Counter[str]]:
        """The rows that have finished, and the new losses."""
        with explained(Spool(Path(update.spool))):
            return self._add(update)

    def _add(self, update: SpoolUpdate) -> tuple[dict[str, Columns], Counter[str]]:
        self._definitions += update.definitions
        definitions = Records(self._definitions)
        work = list(map(_work, update.segments))
        new = SpanRecords.of(b"".join([self._waiting, *update.segments]))
        until = UNFINISHED if update.is_last else update.complete_until_ns - _LOOK_AHEAD_NS
        launches = self._note_work(Records(b"".join(work)), definitions)
        spans = self._history.with_context(new, until, launches)

        with tempfile.TemporaryDirectory(prefix="gputap-stream-") as folder:
            spool = self._write_spool(Path(folder), update, [spans, *work])
            tables, losses = self._read(spool), self._new_losses(spool)
        finished, waiting = new.take(new.end <= until), new.take(new.end > until)
        self._history.add(finished)
        losses["stream_records_dropped"] += update.dropped + self._hold(waiting)

        rows = _RowKeys(definitions)
        if "operators" in tables:
            _give_lasting_ids(tables["operators"], Records(spans).rows("Operator"), rows)
        self._continue_dispatch_ids(tables, Records(b"".join(work)))
        wanted = [rows.of_spans(finished.take(finished.are(*_STARTS)))]
        if update.is_last:
            wanted.append(rows.of_spans(SpanRecords.of(update.files.get("open-spans", b""))))
        for name in tables.keys() & _OF_SPANS:
            is_new = find_rows(np.concatenate(wanted), rows.of_table(tables[name])) >= 0
            tables[name] = {key: column[is_new] for key, column in tables[name].items()}
        return tables, +losses

    def _note_work(self, work: Records, definitions: Records) -> Ints:
        """Returns the vendor's ids of the calls that launched it, or captured it."""
        kernels, copies = work.rows("Kernel"), work.rows("Copy")
        devices = np.concatenate([kernels["device"], *(copies[f"{s}_device"] for s in _SIDES)])
        self._gpus.update(np.setdiff1d(devices, [constant("NoDevice")]).tolist())
        nodes = np.unique(np.concatenate([kernels["graph_node"], copies["graph_node"]]))
        known = definitions.rows("GraphNode")
        for _ in range(_MOST_CLONINGS):
            nodes = np.union1d(nodes, known["original"][np.isin(known["node"], nodes)])
        captures = known["vendor_id"][np.isin(known["node"], nodes)]
        return np.setdiff1d(np.hstack([kernels["vendor_id"], copies["vendor_id"], captures]), [0])

    def _write_spool(self, folder: Path, update: SpoolUpdate, segments: list[bytes]) -> Spool:
        spool = Spool(folder)
        for name, content in (update.files | update.samples).items():
            (folder / name).write_bytes(content)
        spool.definitions.write_bytes(self._definitions)
        for number, segment in enumerate(segments):
            spool.segment(number).write_bytes(segment)
        facts = spool.facts()
        facts.options.pop("pc_sampling", None)
        spool.save(facts)
        return spool

    def _read(self, spool: Spool) -> dict[str, Columns]:
        with create_database(spool.path / "database", is_temporary=True) as writer:
            write_spool(spool, writer, earlier_gpus=self._gpus, with_arguments=False)
        (process,) = read_database(spool.path / "database")
        assume_no_steps(process)
        return {name: read_table([process], name) for name in self._tables}

    def _new_losses(self, spool: Spool) -> Counter[str]:
        totals: Counter[str] = Counter()
        for name, count, _ in spool.state().losses:
            totals[name] += count
        new, self._losses = totals - self._losses, totals
        return new

    def _hold(self, waiting: SpanRecords) -> int:
        """Keeps them for the next update. Returns how many it gave up on."""
        unfinished = np.flatnonzero(waiting.end == UNFINISHED)
        oldest = unfinished[np.argsort(waiting.start[unfinished])][:-_MOST_UNFINISHED]
        self._waiting = waiting.take(np.delete(np.arange(len(waiting)), oldest)).data
        return len(oldest)

    def _continue_dispatch_ids(self, tables: dict[str, Columns], work: Records) -> None:
        """Ingest counts the kernels itself where the runtime does not."""
        kernels = work.rows("Kernel")
        if "kernels" in tables and not kernels["dispatch_id"].any():
            tables["kernels"]["dispatch_id"] += self._dispatch_count
        self._dispatch_count += len(kernels)


class _RowKeys:
    """A thread begins one thing at a time, so its id and a start tell a row from all others."""

    _TIME_BITS = 41

    def __init__(self, definitions: Records) -> None:
        threads = definitions.rows("ThreadStart")
        self._serials, self._tids = threads["thread"], threads["system_tid"]

    def of_spans(self, spans: SpanRecords) -> Ints:
        return self.of_starts(spans.thread, spans.start)

    def of_starts(self, thread: Ints, start: Ints) -> Ints:
        return look_up(self._serials, self._tids, thread, 0) << self._TIME_BITS ^ start

    def of_table(self, table: Columns) -> Ints:
        keys: Ints = table["tid"] << self._TIME_BITS ^ table["start_ns"]
        return keys


def _give_lasting_ids(operators: Columns, starts: Rows, rows: _RowKeys) -> None:
    """Those of a small database would start again with each update."""
    keys = rows.of_starts(starts["thread"], starts["start"])
    ids = look_up(keys, operator_keys(starts), rows.of_table(operators), UNKNOWN)
    operators["parent_id"] = look_up(operators["id"], ids, operators["parent_id"], UNKNOWN)
    operators["id"] = ids


def _work(segment: bytes) -> bytes:
    records = Records(segment)
    places = np.hstack([records.rows(kind).places() for kind in ("Kernel", "Copy")])
    return gather(segment, *places).data.tobytes()
