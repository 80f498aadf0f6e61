"""Why is it slow? How busy each GPU was, why it idled, and what to do first."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gputap.analysis.findings import WORTHWHILE_SHARE, Finding, idle_findings, kernel_findings
from gputap.analysis.graph import Graph
from gputap.analysis.graph.timing import Timing
from gputap.analysis.idle import gpu_times
from gputap.result import Result
from gputap.store.reader import ProcessTrace

_MOST_FINDINGS = 5
_LOSES_NO_WORK = re.compile("sampl|stack|metrics|ranges")


@dataclass(frozen=True)
class GpuUse:
    """One process's use of one GPU. Busy and idle add up to the length of the process's trace."""

    gpu: int
    busy_ns: int
    idle_ns: dict[str, int]
    name: str
    pid: int
    rank: int | None


@dataclass(frozen=True)
class Verdict(Result, renderer="why"):
    gpus: list[GpuUse]
    findings: list[Finding]
    losses: dict[str, int]

    def lost_work(self) -> dict[str, int]:
        """The losses that may be GPU work, which then looks like idle time."""
        return {name: n for name, n in self.losses.items() if not _LOSES_NO_WORK.search(name)}


def why(processes: Sequence[ProcessTrace]) -> Verdict:
    return combine(list(map(verdict_of, processes)))


def verdict_of(process: ProcessTrace) -> Verdict:
    losses = {loss.name: loss.count for loss in process.losses}
    if all(map(process.tables.is_empty, ("rocpd_kernel_dispatch", "rocpd_memory_copy"))):
        return Verdict([], [], losses)
    graph, info = Graph(process), process.info
    timing = Timing(graph)
    gpus, found = [], list(kernel_findings(timing))
    for time in gpu_times(timing):
        if (agent := process.agents.get(time.agent)) and agent.type == "GPU":
            gpus.append(
                GpuUse(agent.index, time.busy_ns, time.idle_ns, agent.name, info.pid, info.rank)
            )
            found += idle_findings(graph, f"GPU {agent.index}", time)
    least = WORTHWHILE_SHARE * graph.length_ns
    return Verdict(gpus, [finding for finding in found if finding.cost_ns >= least], losses)


def combine(verdicts: Sequence[Verdict]) -> Verdict:
    gpus = [gpu for verdict in verdicts for gpu in verdict.gpus]
    findings = [finding for verdict in verdicts for finding in verdict.findings]
    losses: Counter[str] = Counter()
    for verdict in verdicts:
        losses.update(verdict.losses)
    # Ranks of one job mostly have the same findings, of which the worst stands for all.
    distinct: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=lambda finding: -finding.cost_ns):
        distinct.setdefault((finding.where, finding.advice.partition(" ")[0]), finding)
    return Verdict(gpus, list(distinct.values())[:_MOST_FINDINGS], dict(losses.most_common()))
