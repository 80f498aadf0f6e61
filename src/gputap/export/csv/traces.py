"""The rows of each *_trace.csv. A kind's function gives its columns for one part of a process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import TypeAlias

import numpy as np

from gputap._native.sqlite import Ints
from gputap.export.csv.cells import Cell, as_text
from gputap.model import NULL
from gputap.store.columns import Events, Kernels, distinct_rows, known
from gputap.store.counters import Counters
from gputap.store.reader import ProcessTrace

Columns: TypeAlias = list[Iterable[Cell]]
Rows: TypeAlias = Callable[[ProcessTrace], Iterable[Columns]]

_GRID, _WORKGROUP = ([f"{name}_size_{axis}" for axis in "xyz"] for name in ("grid", "workgroup"))
_SEGMENTS = ("group_segment_size", "private_segment_size")
_REGISTERS = ("arch_vgpr_count", "accum_vgpr_count", "sgpr_count")
_GRAPH = ("graph_exec_id", "graph_node_id")


def of_all(processes: Sequence[ProcessTrace], rows: Rows) -> Iterator[tuple[Cell, ...]]:
    for process in processes:
        for part in process.parts():
            for columns in rows(part):
                yield from zip(repeat(as_text(process.info.guid)), *columns)


def _regions(part: ProcessTrace) -> Iterator[Columns]:
    for rows in (part.regions, part.marks):
        (category,) = part.tables.of_events("rocpd_event", rows.event_id, "category_id")
        names = _names(part, part.string_codes(category)), _names(part, rows.name)
        yield [*names, repeat(part.info.pid), _threads(part, rows.thread), *_identified(part, rows)]


def _kernels(part: ProcessTrace) -> Iterator[Columns]:
    kernels, read = part.kernels_with(*_SEGMENTS, *_WORKGROUP, *_GRID, *_GRAPH)
    yield [
        *(repeat("KERNEL_DISPATCH"), _agents(part, kernels.agent)),
        *(known(kernels.queue), known(kernels.stream), *_graph(part, read)),
        *(_threads(part, kernels.thread), known(kernels.dispatch_id), known(read["kernel_id"])),
        *(_names(part, kernels.name), *_identified(part, kernels), _durations(kernels)),
        *_resources(part, read),
        *(known(read[name]) for name in (*_WORKGROUP, *_GRID)),
    ]


def _counters(part: ProcessTrace) -> Iterator[Columns]:
    if part.tables.is_empty("rocpd_pmc_event"):
        return
    every, read = part.kernels_with(*_SEGMENTS, *_WORKGROUP, *_GRID)
    found = Counters(part).of_events(every.event_id)
    kernels: Kernels = every.take(found.row)
    read = {name: column[found.row] for name, column in read.items()}
    grid, workgroup = (
        known(np.where(read[names[0]] > 0, np.prod([read[n] for n in names], axis=0), NULL))
        for names in (_GRID, _WORKGROUP)
    )
    yield [
        *(known(kernels.stack_id), known(kernels.dispatch_id), _agents(part, kernels.agent)),
        *(known(kernels.queue), repeat(part.info.pid), _threads(part, kernels.thread), grid),
        *(known(read["kernel_id"]), _names(part, kernels.name), workgroup, *_resources(part, read)),
        *(_names(part, found.name), found.value.tolist()),
        *_times(part, kernels.start, kernels.end),
    ]


def _copies(part: ProcessTrace) -> Iterator[Columns]:
    copies, read = part.copies_with(*_GRAPH)
    yield [
        *(repeat("MEMORY_COPY"), _names(part, copies.name), known(copies.stream)),
        *_graph(part, read),
        *(_agents(part, read["src_agent_id"]), _agents(part, read["dst_agent_id"])),
        *_identified(part, copies),
    ]


def _allocations(part: ProcessTrace) -> Iterator[Columns]:
    for kind, operation, read in _memory_operations(part, "ifnull(level, '') != 'SCRATCH'"):
        (stack_id,) = part.tables.of_events("rocpd_event", read["event_id"], "stack_id")
        addresses = [None if a is None else f"{a % 2**64:#018x}" for a in known(read["address"])]
        yield [
            repeat("MEMORY_ALLOCATION"),
            (
                f"MEMORY_ALLOCATION_{level}{verb}"
                for level, verb in zip(kind, operation, strict=True)
            ),
            *(_agents(part, read["agent_id"]), known(read["size"]), addresses),
            *(known(stack_id), *_times(part, read["start"], read["end"])),
        ]


def _scratch(part: ProcessTrace) -> Iterator[Columns]:
    for _, operation, read in _memory_operations(part, "level = 'SCRATCH'"):
        yield [
            repeat("SCRATCH_MEMORY"),
            (f"SCRATCH_MEMORY_{verb.replace('ALLOCATE', 'ALLOC')}" for verb in operation),
            *(_agents(part, read["agent_id"]), known(read["queue_id"])),
            *(_threads(part, read["tid"]), repeat(None)),
            *(*_times(part, read["start"], read["end"]), known(read["size"])),
        ]


def _hip_events(part: ProcessTrace) -> Iterator[Columns]:
    work, read = part.other_work("rocpd_hip_event", "hip_event_handle", "source_queue_id")
    yield [
        *(repeat("HIP_EVENT"), _names(part, work.name), _agents(part, work.agent)),
        *(known(work.queue), known(work.stream), _threads(part, work.thread)),
        *(known(read["hip_event_handle"]), known(read["source_queue_id"])),
        *(*_identified(part, work), _durations(work)),
    ]


def _graph_launches(part: ProcessTrace) -> Iterator[Columns]:
    work, read = part.other_work("rocpd_graph_launch", "graph_exec_id", "kernel_dispatch_count")
    yield [
        *(repeat("GRAPH_LAUNCH"), _agents(part, work.agent), known(work.queue)),
        *(_threads(part, work.thread), *_identified(part, work), _durations(work)),
        *(known(read["graph_exec_id"]), known(read["kernel_dispatch_count"])),
    ]


def _memory_operations(
    part: ProcessTrace, where: str
) -> Iterator[tuple[list[str], list[str], dict[str, Ints]]]:
    numbers = ("event_id", "agent_id", "queue_id", "tid", "start", "end", "address", "size")
    for chunk in part.tables.chunks(
        "rocpd_memory_allocate",
        {"level": "text", "type": "text", **dict.fromkeys(numbers, "int")},
        where,
    ):
        levels = ["VMEM_" if level == "VIRTUAL" else "" for level in chunk.pop("level").tolist()]
        verbs = ["ALLOCATE" if verb == "ALLOC" else verb for verb in chunk.pop("type").tolist()]
        yield levels, verbs, chunk


def _each(describe: Callable[[int], Cell], column: Ints) -> Iterable[Cell]:
    index, distinct = distinct_rows(column)
    return map([describe(value) for (value,) in distinct].__getitem__, index.tolist())


def _names(part: ProcessTrace, codes: Ints) -> Iterable[Cell]:
    return _each(lambda code: as_text(part.names[code]), codes)


def _agents(part: ProcessTrace, rows: Ints) -> Iterable[Cell]:
    return _each(lambda row: as_text(part.agent_label(row, "relative")), rows)


def _threads(part: ProcessTrace, rows: Ints) -> Iterable[Cell]:
    return _each(lambda row: part.threads[row].system_tid if row in part.threads else None, rows)


def _identified(part: ProcessTrace, rows: Events) -> Columns:
    return [known(rows.stack_id), *_times(part, rows.start, rows.end)]


def _times(part: ProcessTrace, *columns: Ints) -> Columns:
    return [known(part.tables.shifted(times)) for times in columns]


def _durations(rows: Events) -> Iterable[Cell]:
    return known(np.where(rows.is_timed, rows.duration, NULL))


def _graph(part: ProcessTrace, read: dict[str, Ints]) -> Columns:
    ours = part.tables.of_events("gputap_graph_node", read["event_id"], "graph_id", "node_id")
    return [
        np.maximum(np.maximum(column, read[name]), 0).tolist()
        for column, name in zip(ours, _GRAPH, strict=True)
    ]


def _resources(part: ProcessTrace, read: dict[str, Ints]) -> Columns:
    def registers(name: str) -> Iterable[Cell]:
        return _each(lambda row: part.kernel_symbols.get(row, {}).get(name), read["kernel_id"])

    return [*(known(read[name]) for name in _SEGMENTS), *map(registers, _REGISTERS)]


_TIMES = "Correlation_Id Start_Timestamp End_Timestamp"
_RESOURCES = "Lds_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count"
KINDS: dict[str, tuple[str, Rows]] = {
    "regions_trace": (f"Domain Function Process_Id Thread_Id {_TIMES}", _regions),
    "kernel_trace": (
        f"""Kind Agent_Id Queue_Id Stream_Id Graph_Exec_Id Graph_Node_Id Thread_Id Dispatch_Id
        Kernel_Id Kernel_Name {_TIMES} Duration {_RESOURCES} Workgroup_Size_X Workgroup_Size_Y
        Workgroup_Size_Z Grid_Size_X Grid_Size_Y Grid_Size_Z""",
        _kernels,
    ),
    "counter_collection_trace": (
        f"""Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id Grid_Size Kernel_Id
        Kernel_Name Workgroup_Size {_RESOURCES} Counter_Name Counter_Value Start_Timestamp
        End_Timestamp""",
        _counters,
    ),
    "memory_copy_trace": (
        f"""Kind Direction Stream_Id Graph_Exec_Id Graph_Node_Id Source_Agent_Id
        Destination_Agent_Id {_TIMES}""",
        _copies,
    ),
    "memory_allocation_trace": (
        f"Kind Operation Agent_Id Allocation_Size Address {_TIMES}",
        _allocations,
    ),
    "scratch_memory_trace": (
        """Kind Operation Agent_Id Queue_Id Thread_Id Alloc_Flags Start_Timestamp End_Timestamp
        Allocation_Size""",
        _scratch,
    ),
    "hip_event_trace": (
        f"""Kind Operation Agent_Id Queue_Id Stream_Id Thread_Id Event_Handle Source_Queue_Id
        {_TIMES} Duration""",
        _hip_events,
    ),
    "graph_launch_trace": (
        f"Kind Agent_Id Queue_Id Thread_Id {_TIMES} Duration Graph_Exec_Id Kernel_Dispatch_Count",
        _graph_launches,
    ),
}
"""Each file's columns after `Guid`, and what gives its rows."""
