"""Operators become regions of the category cpu_op, with their inputs."""

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints, number_distinct
from gputap.ingest.context import Context
from gputap.ingest.operator_inputs import decode_inputs
from gputap.ingest.python_stacks import PythonStacks
from gputap.ingest.threads import Threads
from gputap.model import NULL
from gputap.spool.records import Records, Rows, split
from gputap.store.columns import distinct_rows, find_rows, map_rows, pick
from gputap.store.operators import OPERATOR_CATEGORY, OperatorWriter

_Columns = dict[str, Ints]


class Operators:
    """An operator's start and its end are two records, which can be in different segments."""

    def __init__(self, context: Context, threads: Threads, stacks: PythonStacks) -> None:
        self._context = context
        self._writer = context.writer
        self._threads = threads
        self._stacks = stacks
        self._tables = OperatorWriter(context.writer)
        self._inputs: dict[bytes, int] = {}
        self._unended: _Columns = {}
        self._early_ends = np.empty((2, 0), np.int64)
        self._last_starts: dict[tuple[int, int], int] = {}

    def add(self, records: Records) -> None:
        starts, ends = records.rows("Operator"), records.rows("OperatorEnd")
        if len(starts) == len(ends) == 0:
            return
        columns = self._columns(starts)
        self._note_last_starts(columns)
        if self._unended:
            columns = {k: np.concatenate([self._unended[k], new]) for k, new in columns.items()}
        keys, times = np.hstack([self._early_ends, np.stack([operator_keys(ends), ends["time"]])])
        end = find_rows(keys, columns["key"])
        self._unended = _take(columns, end < 0)
        self._early_ends = np.delete(np.stack([keys, times]), end[end >= 0], axis=1)
        self._write(_take(columns, end >= 0), times[end[end >= 0]])

    def finish(self) -> None:
        """Keeps the operators that were still running. The others lost their ends."""
        if not self._unended:
            return
        columns = self._unended
        is_running = columns["start"] >= map_rows(
            self._last_start_outside, columns["thread"], columns["depth"]
        )
        count = int(is_running.sum())
        events = self._write(_take(columns, is_running), np.full(count, self._context.end_ns))
        self._writer.insert("gputap_call", id=events, is_open=1)

    def _columns(self, rows: Rows) -> _Columns:
        writer, texts = self._writer, self._context.texts
        has_sequence = rows["sequence"] >= 0
        return {
            "key": operator_keys(rows),
            **{name: rows[name] for name in ("thread", "depth", "start", "is_backward")},
            "name_id": map_rows(lambda name: writer.string(texts[name]), rows["name"]),
            "inputs_id": self._inputs_rows(rows),
            "call_stack_id": self._stacks.rows(rows["python_stack"]),
            "sequence": np.where(has_sequence, rows["sequence"], NULL),
            "sequence_thread": np.where(has_sequence, rows["sequence_thread"], NULL),
        }

    def _inputs_rows(self, rows: Rows) -> Ints:
        tails = rows.tails()
        codes, first = number_distinct(tails.offsets, tails.data)
        distinct = split(rows.take(first).tails())
        new = [tail for tail in distinct if tail not in self._inputs]
        stored = self._tables.inputs_rows([decode_inputs(tail) for tail in new])
        self._inputs.update(zip(new, stored.tolist(), strict=True))
        return pick(np.array([self._inputs[tail] for tail in distinct], np.int64), codes)

    def _note_last_starts(self, columns: _Columns) -> None:
        group, places = distinct_rows(columns["thread"], columns["depth"])
        latest = np.full(len(places), NULL)
        np.maximum.at(latest, group, columns["start"])
        for (thread, depth), start in zip(places, latest.tolist(), strict=True):
            self._last_starts[thread, depth] = max(start, self._last_starts.get((thread, depth), 0))

    def _last_start_outside(self, thread: int, depth: int) -> int:
        """When the thread last began an operator that could not be inside one at this depth."""
        starts = self._last_starts.items()
        return max(start for (other, its), start in starts if other == thread and its <= depth)

    def _write(self, columns: _Columns, end: Ints) -> Ints:
        order = np.argsort(columns["start"], kind="stable")
        columns, end = _take(columns, order), end[order]
        self._context.saw(columns["start"], end)
        category = self._writer.string(OPERATOR_CATEGORY)
        events = self._writer.add_events(len(end), category_id=category)
        self._writer.insert(
            "rocpd_region",
            tid=self._threads.rows(columns["thread"]),
            start=columns["start"],
            end=end,
            name_id=columns["name_id"],
            event_id=events,
        )
        own = ("inputs_id", "call_stack_id", "sequence", "sequence_thread", "is_backward")
        self._tables.add(events, **{name: columns[name] for name in own})
        return events


def operator_keys(rows: Rows) -> Ints:
    return rows["thread"] << 32 | rows["number"]


def _take(columns: _Columns, rows: Ints | NDArray[np.bool_]) -> _Columns:
    return {name: column[rows] for name, column in columns.items()}
