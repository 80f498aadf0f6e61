"""Weighted stacks as a tree of bounded size, for flame graphs."""

import heapq
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gputap.analysis.attribution import fold_layers
from gputap.analysis.launch_stacks import gpu_time_by_stack
from gputap.store.columns import distinct_rows
from gputap.store.reader import ProcessTrace
from gputap.store.stacks import Frame

_LAST_NAME = re.compile(r"^.*\.([^.*][^.]*(\.\*)*)$")
GPU = "GPU"
"""The place of a kernel's box."""


@dataclass(frozen=True)
class Box:
    """`parent` indexes the same list, and is -1 for the root."""

    name: str
    place: str
    parent: int
    total_ns: int


@dataclass
class _Node:
    total: int = 0
    children: dict[tuple[str, str], "_Node"] = field(default_factory=dict)

    def add(self, frames: Iterable[Frame], weight: int) -> None:
        node = self
        node.total += weight
        for frame in frames:
            key = frame.function, frame.file or frame.module or ""
            node = node.children.get(key) or node.children.setdefault(key, _Node())
            node.total += weight


def gpu_flame(processes: Sequence[ProcessTrace], most: int) -> list[Box]:
    """GPU time by the stack that launched it, with the kernel or copy on top.

    Layers are folded, or each kernel's box would be too narrow for a label.
    """
    root = _Node()
    for process in processes:
        for stack, name, moments in gpu_time_by_stack(process):
            frames = map(_folded, filter(_is_telling, process.stacks.frames(stack)))
            root.add([*frames, Frame(name, module=GPU)], moments.total)
    return _largest(root, most)


def _is_telling(frame: Frame) -> bool:
    """PyTorch has this frame between each module and its `forward`."""
    return not (frame.function.endswith("_call_impl") and "/nn/modules/" in (frame.file or ""))


def _folded(frame: Frame) -> Frame:
    """A module's callers show the start of its path."""
    if frame.kind != "module":
        return frame
    return replace(frame, function=_LAST_NAME.sub(r"\1", fold_layers(frame.function)))


def cpu_flame(processes: Sequence[ProcessTrace], most: int) -> list[Box]:
    """The time in which the program's own threads ran."""
    root = _Node()
    for process in processes:
        samples = process.stacks.samples
        kept = (samples.is_running != 0) & ~np.isin(samples.thread, process.tool_threads)
        group, stacks = distinct_rows(samples.stack[kept])
        weights = np.bincount(group, np.maximum(samples.weight_ns[kept], 0)).tolist()
        for (stack,), weight in zip(stacks, weights, strict=True):
            root.add(process.stacks.frames(stack), int(weight))
    return _largest(root, most)


def _largest(root: _Node, most: int) -> list[Box]:
    boxes: list[Box] = []
    waiting = [(-root.total, -1, ("all", ""), root)] if root.total else []
    while waiting and len(boxes) < most:
        _, parent, key, node = heapq.heappop(waiting)
        for child_key, child in node.children.items():
            heapq.heappush(waiting, (-child.total, len(boxes), child_key, child))
        boxes.append(Box(*key, parent, node.total))
    return boxes
