"""What advice depends on: the program's parts, and what the recording was asked to hold."""

import re
from collections import Counter
from functools import cached_property

from gputap.analysis.findings import WORTHWHILE_SHARE, Finding, Kind
from gputap.analysis.roofline import roofline_of
from gputap.analysis.roofline.bounds import KernelRoof
from gputap.store.reader import ProcessTrace

_LOADER = re.compile(r"DataLoader|pin_memory_loop|pt_data_|tf_data|\bDALI|^QueueFeederThread$")
_PYTORCH = re.compile(r"\bat::native::|^aten::|^pt_(autograd|main|data)|^triton_(poi|red|per)_")
_XLA = re.compile(r"^(loop|input|wrapped|gemm)_\w*fusion|^wrapped_\w+|^(tf_)?(xla|XLA|pjrt|PjRt)")
_PYTHON_COMMAND = re.compile(r"\S*\b(python[\d.t]*|\w+\.py)(\s|$)")
# Kernels repeat, so a part of a long trace tells their roofs, in bounded memory.
_ROOFLINE_PARTS = 16
_TABLE_OF_FLAG = {
    "--pc-sampling": "gputap_pc_sample",
    "--cpu-sampling": "gputap_cpu_sample",
    "--counters": "gputap_counter_sample",
}


class Context:
    """`span` is the judged time, and `step_ns` its median step."""

    def __init__(self, process: ProcessTrace, span: tuple[int, int], step_ns: int | None) -> None:
        self.process = process
        self.span = span
        self.length_ns = span[1] - span[0]
        self.step_ns = step_ns
        self.explained: Counter[str] = Counter()
        """The time of the kernels and copies, by name, that the findings so far account for."""
        self.kinds: set[Kind] = set()
        """Those of the findings so far about the model's work."""

    def finding(
        self,
        kind: Kind,
        title: str,
        cost: int,
        where: str,
        advice: str,
        gain: int | None,
        evidence: str = "",
        follow_up: str = "",
    ) -> Finding:
        pid, rank = self.process.info.pid, self.process.info.rank
        ranks = [] if rank is None else [rank]
        return Finding(
            title, cost, where, advice, pid, kind.value, rank, gain, ranks, evidence, follow_up
        )

    def is_worthwhile(self, nanoseconds: float) -> bool:
        return nanoseconds >= max(WORTHWHILE_SHARE * self.length_ns, 1)

    @cached_property
    def roofs(self) -> list[KernelRoof]:
        return roofline_of(self.process, _ROOFLINE_PARTS).kernels

    @cached_property
    def has_loader(self) -> bool:
        """Whether a thread or a range belongs to a data loader."""
        return self._has_name(_LOADER)

    @cached_property
    def is_pytorch(self) -> bool:
        return self._has_name(_PYTORCH)

    @cached_property
    def is_xla(self) -> bool:
        return self._has_name(_XLA)

    @cached_property
    def is_python(self) -> bool:
        process = self.process
        is_named = _PYTHON_COMMAND.match(process.info.command) is not None
        return is_named or self.is_pytorch or process.stacks.has_launch_stacks

    @cached_property
    def has_pc_samples(self) -> bool:
        return not self.process.tables.is_empty("gputap_pc_sample")

    def can_add(self, flag: str) -> bool:
        """Whether a flag such as --cpu-sampling may be advised: not if it was on."""
        process = self.process
        if flag == "--python-stacks":
            has_data = process.stacks.has_launch_stacks
        elif flag == "--cpu-sampling":
            has_data = len(process.stacks.samples.time) > 0
        else:
            has_data = flag in _TABLE_OF_FLAG and not process.tables.is_empty(_TABLE_OF_FLAG[flag])
        # A flag that got nothing leaves a loss or a note.
        stem = flag.removeprefix("--").replace("-", "_").removesuffix("ing").removesuffix("s")
        traces = [*(loss.name for loss in process.losses), *(note.topic for note in process.notes)]
        return not has_data and not any(stem in name for name in traces)

    def hint(self, topic: str, text: str) -> str:
        """`text` advises the flag for `topic`, such as cpu_sampling. Empty if that flag was on."""
        return f" {text}" if self.can_add("--" + topic.replace("_", "-")) else ""

    def _has_name(self, pattern: re.Pattern[str]) -> bool:
        threads = (thread.name or "" for thread in self.process.threads.values())
        return any(map(pattern.search, (*threads, *self.process.names)))
