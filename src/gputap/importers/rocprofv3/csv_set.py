"""The CSV files of one run, as rocprofv3 or `rocpd convert` writes them."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from gputap._native.sqlite import Ints
from gputap.importers import limits
from gputap.importers.builder import (
    UNSUPPORTED,
    UNUSABLE,
    Columns,
    ProcessBuilder,
    allocation_level,
    distinct,
    integers,
    known_or,
)
from gputap.importers.csv_table import Chunk, CsvTable
from gputap.importers.files import open_bytes
from gputap.importers.output import Output
from gputap.importers.rocprofv3.agents import Agents
from gputap.importers.rocprofv3.csv_kinds import Kind, kind_of, sibling
from gputap.importers.rocprofv3.dispatches import Dispatches, Place
from gputap.model import NULL
from gputap.store.columns import known

_REGISTERS = {
    "arch_vgpr_count": "vgpr_count",
    "accum_vgpr_count": "accum_vgpr_count",
    "sgpr_count": "sgpr_count",
}
_SPREADSHEET_DIGITS = 15


def convert(files: Mapping[Path, Kind], output: Output) -> None:
    """`rocpd convert` puts several processes in one set, each with its own value of Guid."""
    with ExitStack() as stack:
        processes: dict[str, _Process] = {}

        def process_of(guid: str) -> _Process:
            if not guid and processes:
                return next(iter(processes.values()))
            if guid not in processes:
                limits.check_processes(len(processes) + 1, path)
                processes[guid] = _Process(stack.enter_context(output.process("rocprofv3 (CSV)")))
            return processes[guid]

        for path, kind, names_only in _with_companions(files):
            with open_bytes(path) as file:
                table = CsvTable(file, kind_of)
                for chunk in table.chunks():
                    for guid, rows in chunk.split_by("guid"):
                        process = process_of(guid)
                        process.name_kernels(rows) if names_only else process.add(kind, rows)
            if lines := table.bad_lines:
                detail = f"truncated or with extra cells, first at line {lines[0]} of {path.name}"
                process_of("").builder.writer.lose(UNUSABLE, len(lines), detail)
        for process in processes.values():
            process.dispatches.finish()


def _with_companions(files: Mapping[Path, Kind]) -> Iterator[tuple[Path, Kind, bool]]:
    """Adds the run's files that only give names: its agents, and the kernels of PC samples."""
    first, kinds = next(iter(files)), set(files.values())
    if Kind.AGENTS not in kinds and (agents := sibling(first, "agent_info", Kind.AGENTS)):
        yield agents, Kind.AGENTS, False
    lacks_kernels = Kind.SAMPLES in kinds and Kind.KERNELS not in kinds
    if lacks_kernels and (kernels := sibling(first, "kernel_trace", Kind.KERNELS)):
        yield kernels, Kind.KERNELS, True
    for path in sorted(files, key=files.__getitem__):
        if files[path] != Kind.STATISTICS:
            yield path, files[path], False


class _Process:
    def __init__(self, builder: ProcessBuilder) -> None:
        self.builder = builder
        self.dispatches = Dispatches(builder)
        self._agents = Agents(builder)

    def add(self, kind: Kind, chunk: Chunk) -> None:
        if not self.builder.pid:
            self.builder.pid = next(iter(distinct(chunk.integers("process_id"))), 0)
        {
            Kind.AGENTS: self._agents.describe,
            Kind.CALLS: self._add_calls,
            Kind.KERNELS: self._add_kernels,
            Kind.COPIES: self._add_copies,
            Kind.ALLOCATIONS: self._add_allocations,
            Kind.COUNTERS: self._add_counters,
            Kind.SAMPLES: self._add_samples,
            Kind.OTHER_EVENTS: self._count_unread,
        }[kind](chunk)

    def name_kernels(self, chunk: Chunk) -> None:
        ids = chunk.integers("dispatch_id").tolist()
        self.dispatches.kernel_names.update(zip(ids, chunk.texts("kernel_name"), strict=True))

    def _add_calls(self, chunk: Chunk) -> None:
        for domain, rows in chunk.split_by("domain"):
            names = self.builder.writer.strings(rows.texts("function"))
            self.builder.add_regions(domain, self._common(rows) | {"name_id": names})

    def _add_kernels(self, chunk: Chunk) -> None:
        events = self.dispatches.add_kernels(self._kernel_columns(chunk))
        self._add_graph_nodes(events, chunk)

    def _add_copies(self, chunk: Chunk) -> None:
        directions = chunk.words("direction")
        # A name with spaces is not AMD's: we exported it from another tool's trace.
        cells = zip(chunk.cells("direction"), directions, strict=True)
        names = [cell if " " in word else word for cell, word in cells]
        columns = self._common(chunk) | {
            "name_id": self.builder.writer.strings(names),
            "stream_id": chunk.integers("stream_id"),
            "size": known_or(chunk.integers("bytes"), chunk.integers("size")),
        }
        for column, source, host_side in (
            ("src_agent_id", "source_agent_id", "HOST_TO"),
            ("dst_agent_id", "destination_agent_id", "TO_HOST"),
        ):
            kinds = ["CPU" if host_side in direction else "GPU" for direction in directions]
            columns[column] = self._agents.rows(chunk.words(source), kinds)
        if np.all(columns["size"] == NULL):
            self.builder.writer.note("import", "rocprofv3's CSV does not give the sizes of copies")
        self._add_graph_nodes(self.builder.add_copies(columns), chunk)

    def _add_allocations(self, chunk: Chunk) -> None:
        for operation, rows in chunk.split_by("operation"):
            columns = self._common(rows) | {
                "agent_id": self._agents.rows(rows.words("agent_id")),
                "address": rows.integers("address"),
                "size": rows.integers("allocation_size"),
            }
            self.builder.add_allocations(
                columns,
                np.full(len(rows), "FREE" in operation or "RECLAIM" in operation),
                allocation_level(f"{rows.words('kind')[0]} {operation}"),
            )

    def _add_counters(self, chunk: Chunk) -> None:
        columns = self._kernel_columns(chunk)
        if "start_timestamp" not in chunk.columns:
            columns["start"] = columns["end"] = np.zeros(len(chunk), np.int64)
            self.builder.has_times = False
            self.builder.note_on_timing("the counter file has no times for its kernels")
        self.dispatches.add_missing_kernels(columns)
        values = chunk.reals("counter_value")
        self.dispatches.add_counters(columns["dispatch_id"], chunk.texts("counter_name"), values)

    def _add_samples(self, chunk: Chunk) -> None:
        # Our own export has more columns, and NVIDIA's samples there have a count but no time.
        is_counted = chunk.integers("sample_count") > 0
        timed = np.flatnonzero((chunk.integers("sample_timestamp") != NULL) | is_counted)
        self.builder.writer.lose(UNUSABLE, len(chunk) - len(timed), "PC samples with no time")
        chunk = chunk.take(timed.tolist())
        columns = {
            "timestamp": chunk.integers("sample_timestamp"),
            "dispatch_id": chunk.integers("dispatch_id"),
            "stack_id": chunk.integers("correlation_id"),
            "exec_mask": chunk.integers("exec_mask"),
            "samples": np.maximum(chunk.integers("sample_count"), 1),
        }
        texts = (map(str.strip, chunk.texts(n)) for n in ("instruction", "instruction_comment"))
        where = (known(chunk.integers(name)) for name in ("code_object_id", "instruction_address"))
        places = list(map(Place, *texts, *where, *map(chunk.texts, ("kernel_name", "source_text"))))
        issued = chunk.integers("wave_issued_instruction")
        self.dispatches.add_samples(columns, places, issued, chunk.words("stall_reason"))

    def _count_unread(self, chunk: Chunk) -> None:
        self.builder.writer.lose(UNSUPPORTED, len(chunk), f"of kind {chunk.words('kind')[0]}")

    def _add_graph_nodes(self, events: Ints, chunk: Chunk) -> None:
        graph, node = chunk.integers("graph_exec_id"), chunk.integers("graph_node_id")
        self.builder.add_graph_nodes(events, graph, node)

    def _common(self, chunk: Chunk) -> Columns:
        start, end = chunk.integers("start_timestamp"), chunk.integers("end_timestamp")
        times = np.concatenate([start, end])
        long = times[times >= 10**_SPREADSHEET_DIGITS]
        if len(long) >= 8 and not np.any(long % 10):
            text = f"the times seem cut to {_SPREADSHEET_DIGITS} digits, as a spreadsheet cuts them"
            self.builder.writer.note("import", text)
        columns = {"start": start, "end": end, "stack_id": chunk.integers("correlation_id")}
        if "thread_id" in chunk.columns:
            columns["tid"] = chunk.integers("thread_id")
        return columns

    def _kernel_columns(self, chunk: Chunk) -> Columns:
        names = chunk.texts("kernel_name")
        registers = {ours: chunk.integers(theirs) for ours, theirs in _REGISTERS.items()}
        symbols = {
            name: self.builder.symbol(name, **{r: int(n[row]) for r, n in registers.items()})
            for name, row in {name: row for row, name in enumerate(names)}.items()
        }
        queues = chunk.integers("queue_id")
        columns = self._common(chunk) | {
            "kernel_id": integers([symbols[name] for name in names]),
            "agent_id": self._agents.rows(chunk.words("agent_id")),
            "queue_id": queues,
            # Early versions have no streams, and their queues are the nearest thing.
            "stream_id": known_or(chunk.integers("stream_id"), queues),
        }
        if "dispatch_id" in chunk.columns:
            columns["dispatch_id"] = chunk.integers("dispatch_id")
        for ours, theirs in (("group", "lds_block_size"), ("private", "scratch_size")):
            name = f"{ours}_segment_size"
            columns[name] = known_or(chunk.integers(theirs), chunk.integers(name))
        for size in ("workgroup_size", "grid_size"):
            total = chunk.integers(size)
            for axis in "xyz":
                flat = total if axis == "x" else np.where(total == NULL, NULL, 1)
                columns[f"{size}_{axis}"] = known_or(chunk.integers(f"{size}_{axis}"), flat)
        return columns
