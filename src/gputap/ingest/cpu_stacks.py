"""Names the native and Python stacks of one file of CPU samples, and merges those that agree."""

import functools
import os
from collections import Counter
from dataclasses import replace

from gputap._native.unwind import CodeFile
from gputap.model import NULL, Frame, decode_text
from gputap.spool.records import Records, constant, split
from gputap.store.writer import DatabaseWriter
from gputap.symbols.cpu.merge import EVALUATOR, is_interpreter, merge_stacks, without_interpreter
from gputap.symbols.cpu.names import frames_at, is_readable

_CUT = Frame("(outer frames unknown)", kind="native")
_KERNEL = Frame("(kernel)", kind="native")
_QUEUED = Frame("(waiting for a CPU)", kind="native")
_NO_FILE = CodeFile("", 0, 0, -1)

_LOSSES = {
    "cpu_stacks_cut": "deeper than 32 KiB, or through code with no unwind tables",
    "cpu_stacks_not_merged": "Python had moved on when it was read; its frames and the native ones"
    " are kept apart, and both count in hot spots",
    "cpu_python_stacks": "Python's stack changed while it was read, or was read too late",
}


@functools.cache
def _flag(name: str) -> int:
    return constant(name)


class CpuStacks:
    def __init__(self, records: Records, writer: DatabaseWriter) -> None:
        self._writer = writer
        files, nodes = records.rows("CpuFile"), records.rows("CpuNode")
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
        self._used_files: set[CodeFile] = set()
        self._losses: Counter[str] = Counter()

    def add(self, count: int, native_node: int, python_node: int, flags: int) -> tuple[int, int]:
        """Returns the stack of `count` samples, and their native frames if those are kept apart."""

        def has(name: str) -> bool:
            return bool(flags & _flag(f"CpuSample.{name}"))

        add = self._writer.stacks.add
        if has("IsQueued"):
            return add([_QUEUED]), NULL
        native = [frame for node in self._path(native_node) for frame in self._native_frames(node)]
        native += [_KERNEL] if has("InKernel") else []
        python, is_whole = self._python_calls(python_node), not has("IsCut")
        # Of a thread that waits the kernel gives only two registers, so those are often cut.
        self._losses["cpu_stacks_cut"] += count * (has("IsRunning") and not is_whole)
        self._losses["cpu_python_stacks"] += count * has("PythonMissed")
        if not python:
            return add(native if is_whole else [_CUT, *native]), NULL
        merged = None
        if native and has("CallersAgree"):
            merged = merge_stacks(native, python, is_whole=is_whole, with_leaf=has("LeafAgrees"))
        stack = add(merged or [frame for call in python for frame in call])
        alone = without_interpreter(native)
        if not native or (merged and (has("LeafAgrees") or alone[-1].function == EVALUATOR)):
            return stack, NULL
        self._losses["cpu_stacks_not_merged"] += count
        return stack, add(alone)

    def finish(self) -> None:
        for name, count in self._losses.items():
            self._writer.lose(name, count, _LOSSES[name])
        for file in self._used_files:
            if file.path.startswith("/") and not is_readable(file):
                path = decode_text(os.fsencode(file.path))
                self._writer.note(
                    "cpu_sampling", f"{path} cannot be read, so its code has no names"
                )

    def _path(self, node: int) -> list[int]:
        found = []
        while node:
            found.append(node)
            if not node < len(self._parents) or self._parents[node] >= node:
                raise ValueError("a CPU sample's stack is not defined")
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
