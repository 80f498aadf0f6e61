"""rocprofv3's JSON. It is read in passes, so that the order of its keys does not matter."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from operator import attrgetter
from pathlib import Path
from typing import Any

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
    integer,
    integers,
    known_or,
)
from gputap.importers.files import open_bytes
from gputap.importers.json_stream import JsonStream, decode_each
from gputap.importers.output import Output
from gputap.importers.rocprofv3.dispatches import Dispatches, Place
from gputap.importers.rocprofv3.json_header import Header
from gputap.importers.rocprofv3.json_records import CounterRecord, Record, Sample
from gputap.model import NULL

ROOT_KEY = "rocprofiler-sdk-tool"
_GROUPS = ("buffer_records", "callback_records")
_REFERRING_TO_KERNELS = ("counter_collection", "pc_sample")


def convert(path: Path, output: Output) -> None:
    with open_bytes(path) as file:
        headers = [Header().read(stream) for stream in _each_process(JsonStream(file))]
        limits.check_processes(len(headers), path)
    with ExitStack() as stack:
        importers = [
            _Importer(stack.enter_context(output.process("rocprofv3 (JSON)")), header)
            for header in headers
        ]
        for is_last in (False, True):
            if is_last and not any(importer.has_postponed for importer in importers):
                break
            with open_bytes(path) as file:
                for importer, stream in zip(
                    importers, _each_process(JsonStream(file)), strict=True
                ):
                    importer.read(stream, is_last)
        for importer in importers:
            importer.dispatches.finish()


def _each_process(stream: JsonStream) -> Iterator[JsonStream]:
    for key in stream.keys():  # noqa: SIM118
        if key != ROOT_KEY:
            stream.skip()
        elif stream.peek() == b"{":
            yield stream
        else:
            yield from (stream for _ in stream.elements())
    stream.finish()


class _Importer:
    def __init__(self, builder: ProcessBuilder, header: Header) -> None:
        header.describe(builder)
        self.dispatches = Dispatches(builder)
        self.has_postponed = False
        self._builder = builder
        self._header = header

    def read(self, stream: JsonStream, is_last: bool) -> None:
        """Counters and samples wait for the last pass, when all kernels are known."""
        for group in stream.keys():  # noqa: SIM118
            if group not in _GROUPS:
                stream.skip()
                continue
            for name in stream.keys():  # noqa: SIM118
                for piece in stream.pieces():
                    if name.startswith(_REFERRING_TO_KERNELS) == is_last:
                        self._add(name, piece)
                    elif piece[1:-1].strip():
                        self.has_postponed = True

    def _add(self, name: str, piece: bytes) -> None:
        kind: Any = Record
        add: Callable[[Any], object] | None = {
            "kernel_dispatch": lambda rows: self.dispatches.add_kernels(self._kernels(rows)),
            "memory_copy": self._add_copies,
            "memory_allocation": self._add_allocations,
            "scratch_memory": self._add_allocations,
        }.get(name)
        if name.endswith("_api"):
            add = self._add_calls
        elif name == "counter_collection":
            kind, add = CounterRecord, self._add_counters
        elif name.startswith("pc_sample"):
            kind, add = Sample, self._add_samples
        rows, faults = decode_each(piece, kind)
        if add is None:
            self._builder.writer.lose(UNSUPPORTED, len(rows) + len(faults), f"of kind {name}")
            return
        self._builder.writer.lose(UNUSABLE, len(faults), "".join(faults[:1]))
        if rows:
            add(rows)

    def _add_calls(self, rows: Sequence[Record]) -> None:
        header, writer = self._header, self._builder.writer
        for category, calls in _grouped(rows, lambda row: header.kind(row.kind)):
            messages = header.messages if category.startswith("MARKER") else {}
            names = (messages.get(c.correlation_id.internal) or header.operation(c) for c in calls)
            columns = _common(calls) | {"name_id": writer.strings(names)}
            events = self._builder.add_regions(category, columns).tolist()
            arguments = [
                (event, position, argument.type, argument.name, argument.value)
                for event, call in zip(events, calls, strict=True)
                for position, argument in enumerate(call.args if event != NULL else ())
            ]
            if arguments:
                fields = ("event_id", "position", "type", "name", "value")
                cells = zip(*arguments, strict=True)
                writer.insert("rocpd_arg", **dict(zip(fields, cells, strict=True)))

    def _add_copies(self, rows: Sequence[Record]) -> None:
        header = self._header
        columns = _common(rows) | {
            "name_id": self._builder.writer.strings(map(header.operation, rows)),
            "stream_id": _column(rows, "stream_id.handle"),
            "size": _column(rows, "size"),
            "src_agent_id": header.agent_rows([row.src_agent_id for row in rows]),
            "dst_agent_id": header.agent_rows([row.dst_agent_id for row in rows]),
        }
        self._builder.add_copies(columns)

    def _add_allocations(self, rows: Sequence[Record]) -> None:
        for operation, group in _grouped(rows, self._header.operation):
            columns = _common(group) | {
                "agent_id": self._header.agent_rows([row.agent_id for row in group]),
                "address": _column(group, "address"),
                "size": _column(group, "allocation_size"),
            }
            is_free = np.full(len(group), "FREE" in operation or "RECLAIM" in operation)
            self._builder.add_allocations(columns, is_free, allocation_level(operation))

    def _add_counters(self, rows: Sequence[CounterRecord]) -> None:
        for row in rows:
            row.dispatch_data.thread_id, row.dispatch_data.stream_id = row.thread_id, row.stream_id
        columns = self._kernels([row.dispatch_data for row in rows])
        self.dispatches.add_missing_kernels(columns)
        known = self._header.counters
        values = [value for row in rows for value in row.records]
        self.dispatches.add_counters(
            np.repeat(columns["dispatch_id"], [len(row.records) for row in rows]),
            [known.get(v.counter_id.handle) or f"counter {v.counter_id.handle}" for v in values],
            np.array([value.value for value in values], np.float64),
        )

    def _add_samples(self, rows: Sequence[Sample]) -> None:
        columns = {
            n: _column(rows, f"record.{n}") for n in ("timestamp", "dispatch_id", "exec_mask")
        }
        columns["stack_id"] = _column(rows, "record.corr_id.internal")
        places = [
            Place(
                self._header.instructions.get(row.inst_index, ""),
                self._header.comments.get(row.inst_index, ""),
                integer(row.record.pc.code_object_id),
                integer(row.record.pc.code_object_offset),
            )
            for row in rows
        ]
        stalls = [row.record.snapshot.stall_reason for row in rows]
        self.dispatches.add_samples(columns, places, _column(rows, "record.wave_issued"), stalls)

    def _kernels(self, rows: Sequence[Record]) -> Columns:
        infos = [row.dispatch_info for row in rows]
        plain = ("kernel_id", "dispatch_id", "private_segment_size", "group_segment_size")
        columns = _common(rows) | {name: _column(infos, name) for name in plain}
        columns["kernel_id"] = np.maximum(columns["kernel_id"], 0)
        for kernel in distinct(columns["kernel_id"]):
            self._builder.symbols.setdefault(kernel, {"display_name": f"kernel {kernel}"})
        columns["agent_id"] = self._header.agent_rows([info.agent_id for info in infos])
        columns["queue_id"] = _column(infos, "queue_id.handle")
        columns["stream_id"] = known_or(_column(rows, "stream_id.handle"), columns["queue_id"])
        for size in ("workgroup_size", "grid_size"):
            columns |= {f"{size}_{axis}": _column(infos, f"{size}.{axis}") for axis in "xyz"}
        return columns


def _column(rows: Sequence[Any], path: str) -> Ints:
    return integers(map(attrgetter(path), rows))


def _common(rows: Sequence[Record]) -> Columns:
    return {
        "start": _column(rows, "start_timestamp"),
        "end": _column(rows, "end_timestamp"),
        "tid": _column(rows, "thread_id"),
        "stack_id": _column(rows, "correlation_id.internal"),
    }


def _grouped(
    rows: Sequence[Record], key: Callable[[Record], str]
) -> Iterator[tuple[str, list[Record]]]:
    groups: dict[str, list[Record]] = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    yield from groups.items()
