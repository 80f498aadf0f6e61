"""Takes events one at a time, for the sources that cannot be read as columns."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Self

import numpy as np

from gputap._native.sqlite import Ints
from gputap.importers import limits
from gputap.importers.builder import Columns, ProcessBuilder, integers, known_or
from gputap.importers.devices import HOST_ROW, Devices
from gputap.importers.output import Output
from gputap.importers.python_stacks import PythonStacks
from gputap.model import NULL, is_page_migration

PYTHON_CATEGORY = "python_function"
_BATCH_ROWS = 1 << 16
_CALL_CATEGORIES = {
    re.compile(r"_*hip[A-Z_]\w*"): "HIP_RUNTIME_API",
    re.compile(r"hsa_\w+"): "HSA_CORE_API",
    re.compile(r"cuda[A-Z]\w*"): "CUDA_RUNTIME_API",
    re.compile(r"cu[A-Z]\w*"): "CUDA_DRIVER_API",
}
_FROM_HOST = re.compile(r"HostToDevice|HOST_TO_DEVICE|H2D|HtoD")
_TO_HOST = re.compile(r"DeviceToHost|DEVICE_TO_HOST|D2H|DtoH")


class Work(NamedTuple):
    """A kernel or a copy. `correlation` is that of the call that issued it, or zero."""

    name: str
    device: int
    stream: int
    start: int
    end: int
    correlation: int = 0


class Launch(NamedTuple):
    """What else is known of a kernel. The grid counts work-items."""

    grid: tuple[int, int, int] = (0, 0, 0)
    block: tuple[int, int, int] = (0, 0, 0)
    shared_bytes: int = NULL
    registers: int = NULL
    graph: int = 0
    graph_node: int = NULL


class Timeline:
    """One process. GPU work is held until `finish`, since it may come before its call."""

    def __init__(self, builder: ProcessBuilder) -> None:
        self.builder = builder
        self.devices = Devices(builder)
        self._stacks = PythonStacks(builder.writer)
        self._regions: dict[str, list[tuple[str, int, int, int, int]]] = defaultdict(list)
        self._kernels = _HeldRows(
            "kernel_id device stream start end stack_id grid_size_x grid_size_y grid_size_z"
            " workgroup_size_x workgroup_size_y workgroup_size_z group_segment_size graph node tid"
        )
        self._copies = _HeldRows("name_id device stream start end stack_id size from_host to_host")
        self._counters: list[tuple[int, Mapping[str, float]]] = []

    def add_region(
        self, category: str, name: str, tid: int, start: int, end: int, correlation: int = 0
    ) -> None:
        rows = self._regions[category]
        rows.append((name, tid, start, end, correlation))
        if len(rows) == _BATCH_ROWS:
            self._write_regions(category)

    def add_kernel(
        self,
        work: Work,
        launch: Launch = Launch(),  # noqa: B008
        tid: int = NULL,
        counters: Mapping[str, float] | None = None,
    ) -> None:
        """`tid` is for a source that has no calls."""
        if counters:
            self._counters.append((self._kernels.count, counters))
        symbol = self.builder.symbol(work.name, arch_vgpr_count=launch.registers)
        sizes = (*launch.grid, *launch.block, launch.shared_bytes)
        self._kernels.add(symbol, *work[1:], *sizes, launch.graph, launch.graph_node, tid)

    def add_copy(self, work: Work, size: int = NULL) -> None:
        """Or a memset. The direction is taken from its name."""
        if is_page_migration(work.name):
            work = work._replace(stream=NULL, correlation=0)
        sides = (bool(side.search(work.name)) for side in (_FROM_HOST, _TO_HOST))
        self._copies.add(self.builder.writer.string(work.name), *work[1:], size, *sides)

    def finish(self) -> None:
        for category in list(self._regions):
            self._write_regions(category)
        self._stacks.finish()
        if self._kernels.count:
            self._write_kernels(self._located(self._kernels.columns()))
        if self._copies.count:
            columns = self._located(self._copies.columns())
            agents = columns.pop("agent_id")
            columns["src_agent_id"] = np.where(columns.pop("from_host"), HOST_ROW, agents)
            columns["dst_agent_id"] = np.where(columns.pop("to_host"), HOST_ROW, agents)
            self.builder.add_copies(columns)

    def _write_regions(self, category: str) -> None:
        names, *numbers = zip(*self._regions.pop(category), strict=True)
        columns = dict(
            zip(("tid", "start", "end", "stack_id"), map(integers, numbers), strict=True)
        )
        columns["name_id"] = self.builder.writer.strings(names)
        is_call = category in _CALL_CATEGORIES.values()
        if not is_call:
            del columns["stack_id"]
        events = self.builder.add_regions(category, columns)
        if is_call:
            self._stacks.add_calls(events, columns)
        elif category == PYTHON_CATEGORY:
            self._stacks.add_frames(names, columns)

    def _write_kernels(self, columns: Columns) -> None:
        graph, node, agents = columns.pop("graph"), columns.pop("node"), columns["agent_id"]
        if np.all(columns["tid"] == NULL):
            del columns["tid"]
        events = self.builder.add_kernels(columns | {"queue_id": columns["stream_id"]})
        self.builder.add_graph_nodes(events, graph, node)
        rows = [row for row, counters in self._counters for _ in counters]
        names = [name for _, counters in self._counters for name in counters]
        values = np.array([v for _, counters in self._counters for v in counters.values()], float)
        self.builder.add_counters(events[rows], agents[rows], names, values)

    def _located(self, columns: Columns) -> Columns:
        agents = self.devices.agent_rows(columns.pop("device"))
        streams = self.devices.stream_rows(agents, columns.pop("stream"))
        columns["stack_id"] = known_or(columns["stack_id"], 0)
        return columns | {"agent_id": agents, "stream_id": streams}


class Timelines(dict[int, Timeline]):
    """The processes of one source, by pid. Each is finished when the `with` block ends well."""

    def __init__(self, output: Output, producer: str) -> None:
        self._output = output
        self._producer = producer
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def __missing__(self, pid: int) -> Timeline:
        limits.check_processes(len(self) + 1, self._output.source)
        self[pid] = self._stack.enter_context(self._timeline(pid))
        return self[pid]

    @property
    def first(self) -> Timeline:
        """Takes what names no process."""
        return self[next(iter(self), 0)]

    @contextmanager
    def _timeline(self, pid: int) -> Iterator[Timeline]:
        with self._output.process(self._producer) as builder:
            builder.pid = max(pid, 0)
            timeline = Timeline(builder)
            yield timeline
            timeline.finish()


class _HeldRows:
    """Rows of integers, which are packed a batch at a time."""

    def __init__(self, names: str) -> None:
        self.count = 0
        self._names = names.split()
        self._cells: list[int] = []
        self._batches: list[Ints] = []

    def add(self, *row: int) -> None:
        self._cells += row
        self.count += 1
        if self.count % _BATCH_ROWS == 0:
            self._pack()

    def columns(self) -> Columns:
        self._pack()
        table = np.concatenate(self._batches).reshape(-1, len(self._names))
        return dict(zip(self._names, np.ascontiguousarray(table.T), strict=True))

    def _pack(self) -> None:
        self._batches.append(integers(self._cells))
        self._cells = []


def call_category(name: str) -> str | None:
    """The category of a GPU runtime's function, by its name. None for any other name."""
    return next((kind for names, kind in _CALL_CATEGORIES.items() if names.fullmatch(name)), None)
