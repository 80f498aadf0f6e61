"""What a Python stack says of the module and the phase."""

from typing import NamedTuple

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.attribution.modules import Module, ModuleTree
from gputap.analysis.attribution.phases import Phase, phase_of_frame
from gputap.model import Frame
from gputap.store.columns import distinct_rows
from gputap.store.stacks import Stacks


class _Facts(NamedTuple):
    module: int
    phase: int


_NOTHING = _Facts(0, Phase.NONE)


class StackFacts:
    def __init__(self, stacks: Stacks) -> None:
        self.modules = ModuleTree()
        self._stacks = stacks
        self._known: dict[int, _Facts] = {}

    def of(self, stacks: Ints) -> tuple[Ints, Ints]:
        """The innermost module, and the phase of the innermost frame that tells one."""
        codes, distinct = distinct_rows(stacks)
        facts = np.array([self._facts(stack) for (stack,) in distinct], np.int64).reshape(-1, 2)
        return facts[codes, 0], facts[codes, 1]

    def line(self, stack: int) -> Frame | None:
        return self._stacks.python_line(stack)

    def _facts(self, stack: int) -> _Facts:
        unknown: list[tuple[int, Frame]] = []
        while stack not in self._known:
            self._known[stack] = _NOTHING  # It ends a cycle in a damaged file.
            if node := self._stacks.node(stack):
                unknown.append((stack, node[1]))
                stack = node[0]
        facts = self._known[stack]
        for stack, frame in reversed(unknown):
            facts = self._known[stack] = self._with(facts, frame)
        return facts

    def _with(self, outer: _Facts, frame: Frame) -> _Facts:
        module, phase = outer.module, phase_of_frame(frame)
        if frame.kind == "module":
            module = self.modules.code(Module(frame.function, frame.module or "", module))
        # A dataset's transforms can be modules.
        return _Facts(module, phase if phase and outer.phase != Phase.DATA else outer.phase)
