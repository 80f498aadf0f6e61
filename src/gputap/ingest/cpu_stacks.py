"""Names the native and Python stacks of one file of CPU samples, and merges those that agree."""

import functools
import itertools
import os
from collections import Counter
from dataclasses import replace

import numpy as np

from gputap._native.unwind import CodeFile
from gputap.model import GARBAGE_COLLECTION, NULL, Frame, decode_text
from gputap.spool.records import Records, constant, split
from gputap.store.writer import DatabaseWriter
from gputap.symbols.cpu.merge import (
    EVALUATOR,
    called_by_python,
    is_interpreter,
    merge_stacks,
    without_interpreter,
)
from gputap.symbols.cpu.names import frames_at, is_readable

_CUT = Frame("(outer frames unknown)", kind="native")
_KERNEL = Frame("(kernel)", kind="native")
_QUEUED = Frame("(waiting for a CPU)", kind="native")
_NO_FILE = CodeFile("", 0, 0, -1)

_LOSSES = {
    "cpu_stacks_cut": "deeper than 32 KiB, or through code with no unwind tables",
    "cpu_stacks_not_merged": "Python had moved on when it was read; its frames and the native ones"
    " are stored separately, and both count in hot spots",
    "cpu_python_stacks": "Python's stack changed while it was read, or was read too late",
}


@functools.cache
def _flag(name: str) -> int:
    return constant(name)


class CpuStacks:
    def __init__(self, records: Records, writer: DatabaseWriter) -> None:
        self._writer = writer
        files, nodes = records.rows("CpuFile"), records.rows("CpuNode")
        samples = records.rows("CpuSample")
        last = max(samples["native"].max(initial=0), samples["python"].max(initial=0))
        if last > len(nodes) or np.any(nodes["parent"] > np.arange(len(nodes))):
            raise ValueError("a CPU sample's stack is not defined")
        self._files = [_NO_FILE] + [
            CodeFile(os.fsdecode(path), row["file_size"], row["modified_ns"], row["descriptor"])
            for row, path in zip(files.dicts(), split(files.tails()), strict=True)
        ]
        names = map(decode_text, split(records.rows("CpuFunction").tails()))
        self._functions = [("", "", ""), *(name.partition("\0") for name in names)]
        self._parents: list[int] = [0, *nodes["parent"].tolist()]
        self._is_entry: list[bool] = [False, *nodes.flag("CpuNode.IsEntry").tolist()]
        self._places = [(0, 0), *zip(nodes["code"].tolist(), nodes["place"].tolist(), strict=True)]
        self._native: dict[int, tuple[Frame, ...]] = {}
        self._python: dict[int, Frame] = {}
        self._native_stacks: dict[tuple[int, bool], int] = {}
        self._callers = functools.cache(self._add_callers)
        self._native_callers = functools.cache(self._add_native_callers)
        self._python_stack = functools.cache(self._add_python_stack)
        self._used_files: set[CodeFile] = set()
        self._losses: Counter[str] = Counter()

    def add(self, count: int, native_node: int, python_node: int, flags: int) -> tuple[int, int]:
        """Returns the stack of `count` samples, and their native frames if those are separate."""

        def has(name: str) -> bool:
            return bool(flags & _flag(f"CpuSample.{name}"))

        add = self._writer.stacks.add
        if has("IsQueued"):
            return add([_QUEUED]), NULL
        is_whole, kernel = not has("IsCut"), [_KERNEL] if has("InKernel") else []
        # The kernel gives only two registers of a blocked thread, so its stack is often truncated.
        self._losses["cpu_stacks_cut"] += count * (has("IsRunning") and not is_whole)
        if not python_node:
            is_missed = has("PythonMissed") or (has("HasGil") and self._split(native_node)[0] > 0)
            self._losses["cpu_python_stacks"] += count * is_missed
            return add(kernel, self._native_stack(native_node, is_whole)), NULL
        # The collector's own functions have no names in a stripped interpreter.
        collector = [GARBAGE_COLLECTION] if has("CollectsGarbage") else []
        if not native_node:
            return add(collector, self._python_stack(python_node)), NULL

        # Samples differ mostly inside the innermost evaluator, so what lies outside is made once.
        evaluator, leaf = self._split(native_node)
        leaf = called_by_python(leaf + kernel)
        callers = self._callers(evaluator, python_node, is_whole) if has("CallersAgree") else None
        if callers is not None and (has("LeafAgrees") or not leaf):
            return add(collector + leaf, callers), NULL
        self._losses["cpu_stacks_not_merged"] += count
        apart = add(leaf or self._native_frames(evaluator)[:1], self._native_callers(evaluator))
        return add(collector, callers or self._python_stack(python_node)), apart

    def finish(self) -> None:
        for name, count in self._losses.items():
            self._writer.lose(name, count, _LOSSES[name])
        for file in self._used_files:
            if file.path.startswith("/") and not is_readable(file):
                path = decode_text(os.fsencode(file.path))
                self._writer.note(
                    "cpu_sampling", f"{path} cannot be read, so its code has no names"
                )

    def _split(self, node: int) -> tuple[int, list[Frame]]:
        """The node of the innermost evaluator or zero, and the frames inside it."""
        inside: list[Frame] = []
        while node and (frames := self._native_frames(node))[0].function != EVALUATOR:
            inside += frames[::-1]
            node = self._parents[node]
        return node, inside[::-1]

    def _native_stack(self, node: int, is_whole: bool) -> int:
        add, known = self._writer.stacks.add, self._native_stacks
        new = []
        while node and (node, is_whole) not in known:
            new.append(node)
            node = self._parents[node]
        stack = known[node, is_whole] if node else add([] if is_whole else [_CUT])
        for node in reversed(new):
            stack = known[node, is_whole] = add(self._native_frames(node), stack)
        return stack

    def _add_callers(self, evaluator: int, python: int, is_whole: bool) -> int | None:
        merged = merge_stacks(
            self._frames(evaluator), self._python_calls(python), is_whole=is_whole
        )
        return None if merged is None else self._writer.stacks.add(merged)

    def _add_native_callers(self, evaluator: int) -> int:
        return self._writer.stacks.add(without_interpreter(self._frames(evaluator)))

    def _add_python_stack(self, node: int) -> int:
        return self._writer.stacks.add(itertools.chain(*self._python_calls(node)))

    def _frames(self, innermost: int) -> list[Frame]:
        return [frame for node in self._path(innermost) for frame in self._native_frames(node)]

    def _path(self, node: int) -> list[int]:
        found = []
        while node:
            found.append(node)
            node = self._parents[node]
        return found[::-1]

    def _native_frames(self, node: int) -> tuple[Frame, ...]:
        if node not in self._native:
            file, address = self._places[node]
            self._used_files.add(self._files[file])
            frames = frames_at(self._files[file], address)
            # A stripped interpreter has no name for the evaluator's rarely run part.
            if self._is_entry[node] and "+0x" in frames[0].function and is_interpreter(frames[0]):
                frames = (replace(frames[0], function=EVALUATOR),)
            self._native[node] = frames
        return self._native[node]

    def _python_calls(self, innermost: int) -> list[list[Frame]]:
        calls: list[list[Frame]] = []
        for node in self._path(innermost):
            if node not in self._python:
                function, line = self._places[node]
                name, _, file = self._functions[function]
                self._python[node] = Frame(name, file, line or None)
            if self._is_entry[node] or not calls:
                calls.append([])
            calls[-1].append(self._python[node])
        return calls
