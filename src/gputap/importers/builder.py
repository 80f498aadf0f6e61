"""What all importers share: takes events as columns, and describes whatever they mention."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints, Texts
from gputap.model import NULL
from gputap.store.rocpd import MARKER_PREFIX
from gputap.store.writer import DatabaseWriter, Machine, Scalar, Value

Columns: TypeAlias = dict[str, Ints]

MARKER_RANGE = "MARKER_CORE_RANGE_API"
OVERHEAD = "profiler_overhead"
UNUSABLE = "unusable_rows"
UNSUPPORTED_ON_GPU = "unsupported_gpu_rows"
"""Of a kind that is not read, and may be GPU work."""
UNSUPPORTED = "unsupported_rows"
"""Of a kind that is not read, and is no GPU work."""
UNTIMED = "untimed_gpu_work"
_LATEST_RELATIVE_START_NS = 1000 * 10**9
"""If nothing else starts before this, the clock's zero is not the start of the trace."""
_UNKNOWN_CODE_OBJECT = 0
_SIZES = [f"{kind}_size_{axis}" for kind in ("workgroup", "grid") for axis in "xyz"]


class ProcessBuilder:
    """Columns have rocpd's names. Threads, streams and queues keep the source's numbers as ids.

    The `add` methods return each row's event id, or NULL for a row that was counted as lost.
    """

    def __init__(self, writer: DatabaseWriter) -> None:
        self.writer = writer
        self.machine = Machine("")
        self.pid = 0
        self.command = ""
        self.thread_names: dict[int, str] = {}
        self.agents: dict[int, dict[str, Scalar]] = {}
        self.streams: dict[int, dict[str, Scalar]] = {}
        self.symbols: dict[int, dict[str, Scalar]] = {}
        self.code_objects: dict[int, dict[str, Scalar]] = {}
        self._threads: set[int] = set()
        self._queues: set[int] = set()
        self._symbol_rows: dict[str, int] = {}
        self._calls: list[Columns] = []
        self._calls_are_sorted = False
        self._bounds: list[int] = []
        self.sample_count = 0
        self.has_times = True
        """False for a source that times nothing, whose rows are all stored at time zero."""
        self._dispatches = 0
        self._counters: dict[tuple[int, str], int] = {}

    def symbol(self, name: str, **details: Scalar) -> int:
        """The row of a kernel that the source knows only by name."""
        if name not in self._symbol_rows:
            row = self._symbol_rows[name] = len(self.symbols) + 1
            self.symbols[row] = {"kernel_name": name, "display_name": name, **details}
        return self._symbol_rows[name]

    def add_regions(self, category: str, columns: Columns) -> Ints:
        """Add calls before the GPU work that they issued, which takes its thread from them."""
        columns["tid"] = known_or(columns["tid"], 0)
        if "stack_id" in columns:
            columns["start"] = np.where(self._starts_at_false_zero(columns), NULL, columns["start"])
        events = self._add("rocpd_region", category, columns)
        if "stack_id" in columns and (kept := events != NULL).any():
            self._calls.append({name: columns[name][kept] for name in ("stack_id", "tid")})
        return events

    def add_kernels(self, columns: Columns) -> Ints:
        count = len(columns["start"])
        numbers = np.arange(self._dispatches + 1, self._dispatches + 1 + count)
        self._dispatches += count
        columns["dispatch_id"] = known_or(columns.get("dispatch_id", numbers), 0)
        for name in ("queue_id", "stream_id", *_SIZES):
            columns[name] = known_or(columns.get(name, np.zeros(count, np.int64)), 0)
        return self._add_work("rocpd_kernel_dispatch", "KERNEL_DISPATCH", columns, "agent_id")

    def add_copies(self, columns: Columns) -> Ints:
        columns["size"] = known_or(columns["size"], 0)
        return self._add_work("rocpd_memory_copy", "MEMORY_COPY", columns)

    def add_allocations(self, columns: Columns, is_free: Any, level: str = "REAL") -> Ints:
        columns["size"] = known_or(columns["size"], 0)
        columns["type"] = np.asarray(is_free, np.int64)
        columns["level"] = np.zeros(len(is_free), np.int64)
        category = "SCRATCH_MEMORY" if level == "SCRATCH" else "MEMORY_ALLOCATION"
        words = {"type": ["ALLOC", "FREE"], "level": [level]}
        return self._add("rocpd_memory_allocate", category, columns, words=words)

    def add_arguments(self, events: Ints, names: Sequence[str], values: Sequence[Any]) -> None:
        """`values` holds one buffer per name for each event in turn; an empty one is left out."""
        offsets = np.zeros(len(values) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, values), np.int64), out=offsets[1:])
        owners = np.repeat(events, len(names))
        given = np.flatnonzero((np.diff(offsets) > 0) & (owners != NULL))
        self.writer.insert(
            "rocpd_arg",
            event_id=owners[given],
            position=given % len(names),
            type="",
            name=Texts.of(names, given % len(names)),
            value=Texts(offsets, np.frombuffer(b"".join(values), np.uint8), given),
        )

    def add_graph_nodes(self, events: Ints, graph: Ints, node: Ints) -> None:
        kept = (events != NULL) & (graph > 0)
        self.writer.insert(
            "gputap_graph_node", id=events[kept], graph_id=graph[kept], node_id=node[kept]
        )

    def add_counters(
        self, events: Ints, agents: Ints, names: Sequence[str], values: NDArray[np.float64]
    ) -> None:
        """Hardware counters of kernels: one row for each kernel and counter."""
        rows = np.flatnonzero((events != NULL) & np.isfinite(values))
        self.writer.lose(UNUSABLE, len(events) - len(rows), "counters with no value or no dispatch")
        keys = zip(agents[rows].tolist(), (names[row] for row in rows.tolist()), strict=True)
        ids = [self._counters.setdefault(key, len(self._counters) + 1) for key in keys]
        self.writer.insert("rocpd_pmc_event", event_id=events[rows], pmc_id=ids, value=values[rows])

    def note_on_timing(self, text: str) -> None:
        """Unlike other notes of an import, these are shown with every answer."""
        self.writer.note("timing", text)

    @property
    def last_end(self) -> int:
        return max(self._bounds, default=0)

    @property
    def is_empty(self) -> bool:
        return not self._bounds and not self.sample_count

    def finish(self) -> None:
        writer = self.writer
        start, end = min(self._bounds, default=None), max(self._bounds, default=None)
        writer.describe_process(self.machine, self.pid, command=self.command, start=start, end=end)
        threads = sorted(self._threads)
        names = [self.thread_names.get(thread) for thread in threads]
        writer.insert("rocpd_info_thread", id=threads, tid=threads, name=names)
        self._describe("rocpd_info_agent", self.agents)
        self._describe("gputap_stream", {row: s for row, s in self.streams.items() if s})
        for kind, rows in (("Stream", sorted(self.streams)), ("Queue", sorted(self._queues))):
            writer.insert(f"rocpd_info_{kind.lower()}", id=rows, name=[f"{kind} {r}" for r in rows])
        for symbol in self.symbols.values():
            owner: Any = symbol.setdefault("code_object_id", _UNKNOWN_CODE_OBJECT)
            self.code_objects.setdefault(owner, {})
        self._describe("rocpd_info_code_object", self.code_objects)
        self._describe("rocpd_info_kernel_symbol", self.symbols)
        counters: dict[int, dict[str, Scalar]] = {
            row: {"agent_id": agent, "target_arch": "GPU", "name": name, "symbol": name}
            for (agent, name), row in self._counters.items()
        }
        self._describe("rocpd_info_pmc", counters)

    def _add_work(self, table: str, category: str, columns: Columns, *required: str) -> Ints:
        """CUPTI and roctracer give time zero to work that they could not time."""
        untimed = self._starts_at_false_zero(columns) | (columns["end"] == 0)
        if not self.has_times or not untimed.any():
            return self._add(table, category, columns, *required)
        self.writer.lose(UNTIMED, int(untimed.sum()), "kernels or copies with a timestamp of zero")
        events = np.full(len(untimed), NULL)
        events[~untimed] = self._add(table, category, rows_of(columns, ~untimed), *required)
        return events

    def _starts_at_false_zero(self, columns: Columns) -> NDArray[np.bool_]:
        start = columns["start"]
        at_zero: NDArray[np.bool_] = start == 0
        if not at_zero.any():
            return at_zero
        others = [*start[start > 0].tolist(), *(time for time in self._bounds if time > 0)]
        return at_zero & (min(others, default=0) > _LATEST_RELATIVE_START_NS)

    def _add(
        self,
        table: str,
        category: str,
        columns: Columns,
        *required: str,
        words: Mapping[str, Sequence[str]] | None = None,
    ) -> Ints:
        usable = (columns["start"] >= 0) & (columns["end"] >= columns["start"])
        self.writer.lose(UNUSABLE, int(np.sum(~usable)), "no start or end, or ending too early")
        for name in required:
            lacking = usable & (columns[name] == NULL)
            self.writer.lose(UNUSABLE, int(np.sum(lacking)), f"no {name}")
            usable &= ~lacking
        events = np.full(len(usable), NULL)
        if not usable.any():
            return events
        kept = dict(columns) if usable.all() else rows_of(columns, usable)
        links = {n: known_or(kept.pop(n), 0) for n in ("stack_id", "correlation_id") if n in kept}
        if "tid" not in kept and "stack_id" in links:
            kept["tid"] = self._issuing_threads(links["stack_id"])
        self._notice(kept)
        described: dict[str, Value] = {"category_id": self.writer.string(category)}
        described.update(links.items())
        if category.startswith(MARKER_PREFIX):
            described["extdata"] = self.writer.marker_extdata(kept["name_id"])
        events[usable] = ids = self.writer.add_events(len(kept["start"]), **described)
        texts = {name: Texts.of(choices, kept[name]) for name, choices in (words or {}).items()}
        cells: dict[str, Ints | Texts] = {**kept, **texts}
        self.writer.insert(table, event_id=ids, **cells)
        return events

    def _issuing_threads(self, stack_ids: Ints) -> Ints:
        if not self._calls:
            return np.full(len(stack_ids), NULL)
        if len(self._calls) > 1 or not self._calls_are_sorted:
            calls = concatenate(self._calls)
            order = np.argsort(calls["stack_id"], kind="stable")
            self._calls = [rows_of(calls, order)]
            self._calls_are_sorted = True
        ids, threads = self._calls[0]["stack_id"], self._calls[0]["tid"]
        rows = np.minimum(np.searchsorted(ids, stack_ids), len(ids) - 1)
        return np.where((stack_ids > 0) & (ids[rows] == stack_ids), threads[rows], NULL)

    def _notice(self, columns: Columns) -> None:
        """Remembers what the rows refer to, so that `finish` describes it."""
        self._bounds += [int(columns["start"].min()), int(columns["end"].max())]
        self._threads.update(distinct(columns.get("tid")))
        self._queues.update(distinct(columns.get("queue_id")))
        for stream in distinct(columns.get("stream_id")):
            self.streams.setdefault(stream, {})

    def _describe(self, table: str, rows: Mapping[int, Mapping[str, Scalar]]) -> None:
        names = {name: None for row in rows.values() for name in row}
        self.writer.insert_rows(table, [{"id": key, **names, **row} for key, row in rows.items()])


def known_or(values: Ints, fallback: int | Ints) -> Ints:
    return np.where(values == NULL, fallback, values)


def distinct(values: Ints | None) -> list[int]:
    return [] if values is None else [v for v in np.unique(values).tolist() if v != NULL]


def rows_of(columns: Columns, chosen: Any) -> Columns:
    return {name: column[chosen] for name, column in columns.items()}


def concatenate(pieces: Sequence[Columns]) -> Columns:
    """Empties the pieces as it goes, so that the rows are never held twice."""
    return {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}


def integers(values: Iterable[Any]) -> Ints:
    """Loosely typed values as a column. What is no 64-bit number becomes NULL."""
    values = list(values)
    try:
        return np.fromiter(values, np.int64, len(values))
    except (TypeError, ValueError, OverflowError):
        return np.fromiter(map(integer, values), np.int64, len(values))


def integer(value: Any) -> int:
    """Addresses and masks with their top bit set wrap, as the store keeps them."""
    try:
        number = int(value, 16) if isinstance(value, str) and "x" in value else int(value)
    except (TypeError, ValueError, OverflowError):
        return NULL
    return (number + 2**63) % 2**64 - 2**63 if NULL <= number < 2**64 else NULL


def allocation_level(operation: str) -> str:
    """rocpd's level for one of rocprofv3's memory operations."""
    return "SCRATCH" if "SCRATCH" in operation else "VIRTUAL" if "VMEM" in operation else "REAL"
