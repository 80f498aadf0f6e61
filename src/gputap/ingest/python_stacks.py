"""The Python stacks that calls refer to (native/wire/records/python.h) become stack rows."""

import functools
import struct
from typing import NamedTuple, TypeAlias

import numpy as np

from gputap._native.sqlite import Ints
from gputap.ingest.context import Context
from gputap.ingest.modules import ModulePaths
from gputap.model import NULL, Frame
from gputap.spool.records import constant

_HEAD, _FRAME = struct.Struct("=II"), struct.Struct("=IIi")
_CUT = Frame("(outer frames left out)", kind="native")
_HANDOVER = Frame("(autograd thread; the frames before are inferred)", kind="native")

_RecordedFrame: TypeAlias = tuple[int, int, int]


class _Node(NamedTuple):
    """The outer frames of some stacks. Most frames are shared, so each is decoded once."""

    row: int
    modules: dict[int, str]
    callees: dict[_RecordedFrame, "_Node"]


class PythonStacks:
    def __init__(self, context: Context) -> None:
        self._texts = context.texts
        self._writer = context.writer
        self._modules = ModulePaths(context)
        self._root = functools.cache(self._new_root)
        self._rows = {0: NULL}
        self._noted: set[str] = set()
        self._cut: set[int] = set()
        self._are_required = "python_stacks" in context.facts.options

    def rows(self, numbers: Ints) -> Ints:
        """The gputap_stack row of each call's `python_stack` field."""
        distinct, inverse, counts = np.unique(numbers, return_inverse=True, return_counts=True)
        rows = np.fromiter(map(self._row, distinct.tolist()), np.int64)
        self._lose(
            "python_stacks_cut",
            counts[np.isin(distinct, list(self._cut))].sum(),
            "these calls were hundreds of frames deep, and have only the innermost",
        )
        self._lose(
            "calls_without_python_stack",
            counts[(rows == NULL) & (distinct != 0)].sum(),
            "the recording ended before their stacks arrived",
        )
        return rows[inverse]

    def _lose(self, name: str, count: int, detail: str) -> None:
        """Stacks that nobody asked for are no loss."""
        if self._are_required:
            self._writer.lose(name, count, detail)
        elif count and name not in self._noted:
            self._noted.add(name)
            self._writer.note("python_stacks", f"some Python stacks are incomplete: {detail}")

    def _row(self, number: int) -> int:
        if number not in self._rows:
            self._rows[number] = NULL  # It ends a cycle in a damaged spool.
            self._rows[number] = self._add(number)
        return self._rows[number]

    def _add(self, number: int) -> int:
        raw = self._texts.raw(number)
        if len(raw) % _FRAME.size != _HEAD.size:
            return NULL
        caller, flags = _HEAD.unpack_from(raw)
        is_inferred = bool(flags & constant("PythonStackIsInferred"))
        if is_cut := bool(flags & constant("PythonStackIsCut")):
            self._cut.add(number)
        node = self._root(self._row(caller), is_cut, is_inferred)
        for frame in reversed(list(_FRAME.iter_unpack(raw[_HEAD.size :]))):
            if frame not in node.callees:
                node.callees[frame] = self._enter(node, frame, is_inferred)
            node = node.callees[frame]
        return self._writer.stacks.add([_HANDOVER] if is_inferred else [], node.row)

    def _new_root(self, caller: int, is_cut: bool, _is_inferred: bool) -> _Node:
        return _Node(self._writer.stacks.add([_CUT] if is_cut else [], caller), {}, {})

    def _enter(self, outer: _Node, recorded: _RecordedFrame, is_inferred: bool) -> _Node:
        function, file, line = recorded
        if file:
            name, path, modules = self._texts[function], self._texts[file] or None, outer.modules
            frame = Frame(name, path, line or None, kind="inferred" if is_inferred else "python")
        else:
            modules = dict(outer.modules)
            frame = self._modules.enter(function, modules)
        return _Node(self._writer.stacks.add([frame], outer.row), modules, {})
