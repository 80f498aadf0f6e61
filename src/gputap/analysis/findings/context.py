"""What advice depends on: the program's parts, and what the recording was asked to hold."""

import re
from functools import cached_property

from gputap.analysis.findings import Finding, Kind
from gputap.store.reader import ProcessTrace

_LOADER = re.compile(r"DataLoader|pin_memory_loop|pt_data_|tf_data|\bDALI|^QueueFeederThread$")


class Context:
    def __init__(self, process: ProcessTrace) -> None:
        self._process = process

    def finding(
        self, kind: Kind, title: str, cost: int, where: str, advice: str, gain: int | None
    ) -> Finding:
        info = self._process.info
        ranks = [] if info.rank is None else [info.rank]
        return Finding(title, cost, where, advice, info.pid, kind.value, info.rank, gain, ranks)

    @cached_property
    def has_loader(self) -> bool:
        """Whether a thread or a range belongs to a data loader."""
        threads = (thread.name or "" for thread in self._process.threads.values())
        return any(map(_LOADER.search, (*threads, *self._process.names)))

    @cached_property
    def has_pc_samples(self) -> bool:
        return not self._process.tables.is_empty("gputap_pc_sample")

    def hint(self, topic: str, text: str) -> str:
        """`text` advises the flag for `topic`, such as cpu_sampling. Empty if that flag was on."""
        process, stem = self._process, topic.removesuffix("ing").removesuffix("s")
        has_data = {
            "pc_sampling": lambda: self.has_pc_samples,
            "cpu_sampling": lambda: len(process.stacks.samples.time) > 0,
            "python_stacks": lambda: process.stacks.has_launch_stacks,
        }
        # A flag that got nothing leaves a loss or a note.
        traces = [*(loss.name for loss in process.losses), *(note.topic for note in process.notes)]
        return "" if any(stem in name for name in traces) or has_data[topic]() else f" {text}"
