"""Writes one HTML page that needs no network: the analyses' answers, put through templates/."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from gputap.analysis.critical_path import WindowPath, longest_path, window_path
from gputap.analysis.flame import cpu_flame, gpu_flame
from gputap.analysis.gpu_hotspots import gpu_hotspots
from gputap.analysis.graph.timing import Timing
from gputap.analysis.launch_stacks import NO_STACK, gpu_time_by_python_line
from gputap.analysis.ranks import ranks
from gputap.analysis.summary import summarize
from gputap.analysis.threads import threads
from gputap.analysis.waits import WindowWaits, combine_waits, window_waits
from gputap.analysis.whatif import WindowReplay, combine_replays, window_replay
from gputap.analysis.why import why
from gputap.export.files import staged
from gputap.losses import describe
from gputap.model import format_duration, process_label
from gputap.report import charts
from gputap.report.over_time import OverTime
from gputap.store.reader import ProcessTrace, input_files
from gputap.store.selection import middle

_MOST_ROWS, _MOST_BOXES, _LONGEST_TEXT = 200, 1200, 300
# More would take minutes, and say little more.
_GRAPH_EVENTS = 2_000_000


def write_report(processes: Sequence[ProcessTrace], path: Path, *, whole: bool = False) -> None:
    """Without `whole`, the dependencies of a large trace are analysed in a window."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gputap.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"duration": format_duration, "cut": _cut, "count": "{:,}".format}
    templates.globals |= {"most_rows": _MOST_ROWS, "describe_loss": describe}
    plotly = resources.files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    with staged(path.parent, input_files(processes)) as stage:
        page = templates.get_template("page.html").render(
            plotly=plotly, **_answers(processes, whole)
        )
        (stage / path.name).write_text(page, "utf-8", "backslashreplace")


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


def _answers(processes: Sequence[ProcessTrace], whole: bool) -> dict[str, Any]:
    window = None if whole else middle(processes, _GRAPH_EVENTS)
    graphs = _GraphAnswers()
    over_time, verdict = OverTime(processes), why(window or processes, [graphs.add])
    groups = combine_waits([graphs.waits]).groups
    by_line = gpu_time_by_python_line(processes)
    return {
        "title": process_label(replace(processes[0].info, rank=None)),
        "processes": [process.info for process in processes],
        "length_ns": over_time.length_ns,
        "is_window": processes[0].tables.window is not None,
        "is_sampled": window is not None,
        "verdict": verdict,
        "summary": summarize(processes),
        "gpu_charts": charts.gpu_use(over_time.gpus()),
        "waits": groups,
        "waits_chart": charts.waits(groups),
        "path": longest_path(list(graphs.paths.values())),
        "whatif": combine_replays(list(graphs.replays.values())) if verdict.gpus else None,
        "python_lines": by_line if any(row.name != NO_STACK for row in by_line) else [],
        "gpu_flame": charts.flame("GPU time by launch stack", gpu_flame(processes, _MOST_BOXES)),
        "cpu_flame": charts.flame("CPU time", cpu_flame(processes, _MOST_BOXES)),
        "hotspots": gpu_hotspots(processes),
        "job": ranks(processes) if len(processes) > 1 else None,
        "threads": threads(processes),
        "has_metrics": not all(process.tables.is_empty("rocpd_pmc_event") for process in processes),
        "metric_charts": list(map(charts.metric, over_time.metrics())),
    }


def _cut(text: object) -> str:
    shown = "" if text is None else str(text).replace("\0", "\\x00")
    return shown if len(shown) <= _LONGEST_TEXT else shown[: _LONGEST_TEXT - 1] + "…"
