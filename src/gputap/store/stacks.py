"""Call stacks, stored as a tree: a stack is its innermost frame on top of its parent."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from gputap._native.sqlite import Ints, Kind
from gputap.model import NULL
from gputap.model import Frame as Frame
from gputap.store.columns import Regions, SortedIndex, Work
from gputap.store.sampled_regions import sampled_frames
from gputap.store.tables import Tables

# Installed packages, the standard library, frozen modules, and Kineto's shortened paths.
_LIBRARY_FILE = re.compile(r"(site|dist)-packages/|/lib(64)?/python3\.\d+t?/|^<frozen |^torch/")
# Inductor's wrappers, and what a library gives to `exec`.
_INDUCTOR_FILE = re.compile(r"/torchinductor_[^/]*/")
_NO_FILE = re.compile(r"<(string|eval_with_key)")
_HAS_STACK = "call_stack_id IS NOT NULL"


def is_library_file(path: str) -> bool:
    return _LIBRARY_FILE.search(path) is not None


def own_python_line(frames: Sequence[Frame]) -> Frame | None:
    """The innermost Python frame of the program's own code, else of any code."""
    return reduce(_Lines.enter, frames, _Lines()).best


class _Lines(NamedTuple):
    """What the frames so far, from the outermost, say of a stack's Python line."""

    own: Frame | None = None
    innermost: Frame | None = None
    is_own: bool = True

    @property
    def best(self) -> Frame | None:
        return self.own or self.innermost

    def enter(self, frame: Frame) -> "_Lines":
        if frame.kind not in ("python", "inferred"):
            return self
        file = frame.file or ""
        # Code with no file belongs to whoever runs it.
        is_own = self.is_own if _NO_FILE.match(file) else _is_own_file(file)
        return _Lines(frame if is_own else self.own, frame, is_own)


@lru_cache(maxsize=4096)
def _is_own_file(path: str) -> bool:
    return not (is_library_file(path) or _INDUCTOR_FILE.search(path))


class StackTree:
    """Interns stacks while a database is written. It is `DatabaseWriter.stacks`."""

    def __init__(self) -> None:
        self._frames: dict[Frame, int] = {}
        self._stacks: dict[tuple[int, int], int] = {}

    def add(self, frames: Iterable[Frame], parent: int = NULL) -> int:
        """The id of `frames`, outermost first, on top of `parent`. The empty stack is NULL."""
        for frame in frames:
            frame_id = self._frames.setdefault(frame, len(self._frames) + 1)
            parent = self._stacks.setdefault((parent, frame_id), len(self._stacks) + 1)
        return parent

    def nodes(self) -> dict[int, tuple[int, Frame]]:
        """Each stack's parent and innermost frame."""
        frames = list(self._frames)
        return {row: (parent, frames[frame - 1]) for (parent, frame), row in self._stacks.items()}

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        return {
            "gputap_frame": [{"id": row, **vars(frame)} for frame, row in self._frames.items()],
            "gputap_stack": [
                {"id": row, "parent_id": parent, "frame_id": frame}
                for (parent, frame), row in self._stacks.items()
            ],
        }


@dataclass(frozen=True)
class CpuSamples:
    """`thread` is a rocpd_info_thread row. The flags are 1, 0 or NULL."""

    thread: Ints
    time: Ints
    stack: Ints
    weight_ns: Ints
    is_running: Ints
    holds_gil: Ints
    native_stack: Ints
    """Where native frames could not be merged into `stack`; else NULL."""
    wants_gil: Ints


class Stacks:
    """The stacks of one process, and what refers to them. It is `ProcessTrace.stacks`."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._lines: dict[int, _Lines] = {}

    def frames(self, stack: int) -> list[Frame]:
        """Outermost first; none for NULL."""
        found: list[Frame] = []
        # The bound ends a cycle in a damaged file.
        while stack != NULL and stack in self._nodes and len(found) < len(self._nodes):
            stack, frame = self._nodes[stack]
            found.append(frame)
        return found[::-1]

    def node(self, stack: int) -> tuple[int, Frame] | None:
        """Its parent and its innermost frame."""
        return self._nodes.get(stack)

    def python_line(self, stack: int) -> Frame | None:
        """As `own_python_line`. Stacks share their outer frames, so each is looked at once."""
        unknown: dict[int, Frame] = {}
        # A damaged file can have a cycle.
        while stack not in self._lines and stack not in unknown and stack in self._nodes:
            parent, unknown[stack] = self._nodes[stack]
            stack = parent
        lines = self._lines.get(stack, _Lines())
        for stack, frame in reversed(unknown.items()):
            lines = self._lines[stack] = lines.enter(frame)
        return lines.best

    @property
    def has_launch_stacks(self) -> bool:
        tables = self._tables
        return tables.has("gputap_call", "call_stack_id") and bool(
            tables.select("1", "gputap_call", f"{_HAS_STACK} LIMIT 1")
        )

    def of_calls(self, regions: Regions) -> Ints:
        """The stack that made each call, or NULL."""
        return self._tables.of_events("gputap_call", regions.event_id, "call_stack_id")[0]

    def of_work(self, work: Work) -> Ints:
        """The stack that launched each kernel or copy, or NULL. A graph node has its capture's."""
        if len(self._by_correlation) == 0:
            return np.full(len(work), NULL, np.int64)
        (capture,) = self._tables.of_events("gputap_graph_node", work.event_id, "capture_stack_id")
        captured = self._by_correlation.first(capture)
        return np.where(captured != NULL, captured, self._by_correlation.first(work.stack_id))

    @cached_property
    def samples(self) -> CpuSamples:
        columns = ("tid", "timestamp", "call_stack_id", "weight_ns", "is_running", "holds_gil")
        if not self._tables.has("gputap_cpu_sample"):
            return self._from_regions[0]
        more = ("native_stack_id", "wants_gil")
        return CpuSamples(*self._tables.integers("gputap_cpu_sample", *columns, *more))

    @cached_property
    def _from_regions(self) -> tuple[CpuSamples, StackTree]:
        """rocprof-sys stores a sample as one region a frame, outermost first, over one interval."""
        tree = StackTree()
        found = [
            (thread, end, tree.add(Frame(*frame, kind="native") for frame in frames), end - start)
            for thread, start, end, frames in sampled_frames(self._tables)
        ]
        thread, time, stack, weight = np.array(found, np.int64).reshape(-1, 4).T
        unknown = np.full(len(found), NULL, np.int64)
        return CpuSamples(thread, time, stack, weight, unknown, unknown, unknown, unknown), tree

    @cached_property
    def _nodes(self) -> dict[int, tuple[int, Frame]]:
        if not self._tables.has("gputap_stack"):
            return self._from_regions[1].nodes()
        frames = {
            r["id"]: Frame(r["function"], r["file"], r["line"], r["module"], r["kind"])
            for r in self._tables.rows("gputap_frame")
        }
        columns = self._tables.integers("gputap_stack", "id", "parent_id", "frame_id")
        return {
            row: (parent, frames[frame])
            for row, parent, frame in zip(*(column.tolist() for column in columns), strict=True)
            if frame in frames
        }

    @cached_property
    def _by_correlation(self) -> SortedIndex:
        found = [np.empty((2, 0), np.int64)]
        kinds: dict[str, Kind] = {"id": "int", "call_stack_id": "int"}
        for calls in self._tables.chunks("gputap_call", kinds, _HAS_STACK):
            (correlation,) = self._tables.of_events("rocpd_event", calls["id"], "stack_id")
            found.append(np.stack([correlation, calls["call_stack_id"]])[:, correlation > 0])
        return SortedIndex(*np.concatenate(found, axis=1))
