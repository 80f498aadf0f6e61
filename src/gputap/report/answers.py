"""Runs the analyses that the page shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gputap.analysis import memory, roofline, steps
from gputap.analysis.breakdown import Breakdown, By, breakdown_of
from gputap.analysis.critical_path import WindowPath, longest_path, window_path
from gputap.analysis.findings.context import Context
from gputap.analysis.flame import cpu_flame, gpu_flame
from gputap.analysis.gpu_hotspots import gpu_hotspots
from gputap.analysis.graph.timing import Timing
from gputap.analysis.launch_stacks import NO_STACK, gpu_time_by_python_line
from gputap.analysis.peaks import gpu_peaks
from gputap.analysis.ranks import ranks
from gputap.analysis.summary import summarize
from gputap.analysis.threads import threads
from gputap.analysis.waits import WindowWaits, combine_waits, window_waits
from gputap.analysis.whatif import WindowReplay, combine_replays, window_replay
from gputap.analysis.why import is_clear, why
from gputap.model import process_label
from gputap.render.breakdown import utilization_caveat
from gputap.report import charts
from gputap.report.flames import flame
from gputap.report.over_time import OverTime
from gputap.report.roofline import by_intensity, by_share
from gputap.store.parallel import map_processes
from gputap.store.reader import ProcessTrace
from gputap.store.selection import middle

_MOST_BOXES = 1200
# More would take minutes, and say little more.
_GRAPH_EVENTS = 2_000_000
_FLAGS = ("--counters", "--cpu-sampling", "--pc-sampling", "--metrics")


def answers(processes: Sequence[ProcessTrace], whole: bool) -> dict[str, Any]:
    window = None if whole else middle(processes, _GRAPH_EVENTS)
    over_time, infos = OverTime(processes), [process.info for process in processes]
    owners = {i.pid: f"pid {i.pid}" if i.rank is None else f"rank {i.rank}" for i in infos}
    job = ranks(processes) if len(processes) > 1 else None
    return {
        "title": process_label(replace(infos[0], rank=None)),
        "processes": infos,
        "owners": owners,
        "length_ns": over_time.length_ns,
        "is_window": processes[0].tables.window is not None,
        "is_sampled": window is not None,
        "is_ours": all(p.metadata.get("source") in ("run", "attach") for p in processes),
        "unused_flags": [
            flag
            for flag in _FLAGS
            if all(Context(process, (0, 0), None).can_add(flag) for process in processes)
        ],
        **_of_graphs(window or processes, owners),
        **_of_model(window or processes),
        **_of_stacks(processes),
        "summary": summarize(processes),
        "gpu_charts": charts.gpu_use(over_time.gpus()),
        "memory": memory.combine([memory.memory_of(process) for process in processes]),
        "memory_charts": list(map(charts.metric, over_time.memory())),
        "hotspots": gpu_hotspots(processes),
        "job": job,
        "collectives_chart": charts.collectives(job) if job and job.collectives else None,
        "threads": threads(processes),
        "metric_charts": list(map(charts.metric, over_time.metrics())),
    }


class _GraphAnswers:
    """Asks each window's graph the other questions while `why` has it, so it is built once."""

    def __init__(self) -> None:
        self.waits: list[WindowWaits] = []
        self.paths: dict[ProcessTrace, list[WindowPath]] = defaultdict(list)
        self.replays: dict[ProcessTrace, list[WindowReplay]] = defaultdict(list)

    def add(self, timing: Timing) -> None:
        process = timing.graph.process
        self.waits.append(window_waits(timing.graph, each=False))
        self.paths[process].append(window_path(timing, each=False))
        self.replays[process].append(window_replay(timing))


def _of_graphs(processes: Sequence[ProcessTrace], owners: dict[int, str]) -> dict[str, Any]:
    graphs = _GraphAnswers()
    verdict = why(processes, [graphs.add])
    groups = combine_waits([graphs.waits]).groups
    return {
        "verdict": verdict,
        "is_clear": is_clear(verdict),
        "waits": groups,
        "waits_chart": charts.waits(groups, owners),
        "path": longest_path(list(graphs.paths.values())),
        "whatif": combine_replays(list(graphs.replays.values())) if verdict.gpus else None,
    }


def _of_model(processes: Sequence[ProcessTrace]) -> dict[str, Any]:
    def breakdown(by: By) -> Breakdown:
        parts = map_processes(lambda process: breakdown_of(process, by, True), processes)
        return Breakdown.sum(parts)

    def known(rows: Sequence[Any]) -> Sequence[Any]:
        """What has no phase, say, is in a row whose name is in brackets."""
        return [] if all(row.name.startswith("(") for row in rows) else rows

    operators = breakdown("operator")
    kernels = roofline.combine(list(map(roofline.part_of, processes))).kernels
    peaks = next((each for p in processes for each in gpu_peaks(p).values() if each), None)
    return {
        "device": "GPU" if operators.is_of_gpu else "CPU",
        "utilization": operators.model_flops_utilization,
        "utilization_caveat": utilization_caveat(operators.unknown_flops_share),
        "operators": known(operators.operator_statistics()),
        "modules": known(breakdown("module").statistics()),
        "phases": known(breakdown("phase").statistics()),
        "classes": breakdown("class").statistics(),
        "steps_chart": charts.steps(steps.combine(map_processes(steps.part_of, processes))),
        "roofs": [kernel for kernel in kernels if kernel.bound],
        "roofline_charts": list(filter(None, [by_intensity(kernels, peaks), by_share(kernels)])),
    }


def _of_stacks(processes: Sequence[ProcessTrace]) -> dict[str, Any]:
    by_line = gpu_time_by_python_line(processes)
    has_lines = any(row.name != NO_STACK for row in by_line)
    flames = [
        flame("GPU time by launch stack", gpu_flame(processes, _MOST_BOXES) if has_lines else []),
        flame("CPU time", cpu_flame(processes, _MOST_BOXES)),
    ]
    return {"python_lines": by_line if has_lines else [], "flames": list(filter(None, flames))}
