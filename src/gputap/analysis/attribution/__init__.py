"""Which operator, module, phase and line does a kernel, a call or an instant belong to?

`scan` reads a process once, a part at a time. An `Attribution` answers from what that kept.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.attribution.modules import fold_layers
from gputap.analysis.attribution.origins import OperatorCalls, Origins
from gputap.analysis.attribution.phases import PHASES, Phase
from gputap.analysis.attribution.scan import Scan
from gputap.model import NULL, Frame
from gputap.store.columns import Copies, Work, map_rows
from gputap.store.operators import Operator
from gputap.store.reader import ProcessTrace

__all__ = ["PHASES", "Attribution", "OperatorCalls", "Origins", "Phase", "attribute", "fold_layers"]

_INDUCTOR_KERNEL = re.compile(r"triton_[a-z]{3}_fused\w*")
_TO_DEVICE = re.compile(r"HostToDevice|HOST_TO_DEVICE|H2D|HtoD")


def attribute(process: ProcessTrace) -> "Attribution":
    """The first call for a process and window reads it. Later ones, also for a part, are free."""
    tables = process.tables
    key = f"attribution of {tables.window}"
    if key not in tables.derived:
        tables.derived[key] = Scan(ProcessTrace(tables.unselected()), tables.window)
    return Attribution(process, tables.derived[key])


class Attribution:
    """The codes in `Origins` index `operators`, `modules` and `PHASES`, where 0 is None."""

    def __init__(self, process: ProcessTrace, scan: Scan) -> None:
        self._process = process
        self._scan = scan
        self.has_operators = scan.has_operators
        self.operators: list[Operator | None] = scan.operators.items
        self.module_tree = scan.stacks.modules
        self.modules: list[str | None] = self.module_tree.paths

    def line(self, stack: int) -> Frame | None:
        """The innermost line of the program's own Python in a stack."""
        return self._scan.stacks.line(stack)

    def of_calls(self, stack_ids: Ints) -> Origins:
        """Of the runtime calls with these correlation ids."""
        return self._scan.of_calls(stack_ids)

    def at(self, threads: Ints, times: Ints) -> Origins:
        """What each thread, a rocpd_info_thread row, was running at each time."""
        return self._scan.at(threads, times)

    def of_work(self, work: Work) -> Origins:
        """Of kernels or copies. A graph's node has that of its capture, if that was recorded."""
        if self._scan.is_empty:
            return Origins.unknown(len(work))
        tables = self._process.tables
        (capture,) = tables.of_events("gputap_graph_node", work.event_id, "capture_stack_id")
        origins = self.of_calls(np.where(capture > 0, capture, work.stack_id))
        if not self.has_operators:
            return origins
        if isinstance(work, Copies):
            return self._with_input_copies(work, origins)
        return self._with_inductor_kernels(work, origins)

    def operator_calls(self) -> Iterator[OperatorCalls]:
        """Each call of an operator in the process's window, once, in bounded pieces."""
        window = self._process.tables.window
        for calls in self._scan.finished_calls():
            if window is None:
                yield calls
            elif window.keeps_crossing:
                yield calls.take((calls.end >= window.start_ns) & (calls.start <= window.end_ns))
            else:
                yield calls.take((calls.start >= window.start_ns) & (calls.end <= window.end_ns))

    def _with_input_copies(self, copies: Copies, origins: Origins) -> Origins:
        """A copy to the GPU outside the other phases brings a batch."""
        names = self._process.names
        is_upload = map_rows(lambda name: bool(_TO_DEVICE.search(names[name])), copies.name) == 1
        is_input = is_upload & (origins.phase == Phase.NONE) & self._scan.timeline.trains
        return replace(origins, phase=np.where(is_input, Phase.DATA, origins.phase))

    def _with_inductor_kernels(self, kernels: Work, origins: Origins) -> Origins:
        """Inductor announces each of its kernels as an operator, but only to torch.profiler."""
        names, operators = self._process.names, self._scan.operators

        def named(kernel: int, code: int) -> int:
            match, known = _INDUCTOR_KERNEL.match(names[kernel]), operators.items[code]
            if match is None or (known is not None and known.name.startswith("triton_")):
                return code
            return operators.code(Operator(match[0]))

        operator = map_rows(named, kernels.name, origins.operator)
        event_id = np.where(operator == origins.operator, origins.event_id, NULL)
        return replace(origins, operator=operator, event_id=event_id)
