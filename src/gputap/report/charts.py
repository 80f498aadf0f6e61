"""The report's charts, as plotly.js figures. Each has a bounded size, whatever the trace's."""

import html
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputap.analysis.ranks import Job
from gputap.analysis.steps import Steps
from gputap.analysis.waits import WaitGroup
from gputap.model import format_duration
from gputap.report.over_time import Line, Metric

_MOST_AREAS, _MOST_HEAT_ROWS, _MOST_LINKS = 4, 256, 24
_LEAST_STEPS, _MOST_STEPS, _MOST_RANKS = 3, 200, 32
BLUE, ORANGE = "#3b82c4", "#e0892f"
_SECONDS = {"title": {"text": "Seconds from the start"}}


@dataclass(frozen=True)
class Chart:
    title: str
    height: int
    data: list[dict[str, Any]]
    layout: dict[str, Any]


def gpu_use(gpus: Sequence[tuple[Line, Line]]) -> list[Chart]:
    """Takes each GPU's kernels and copies. Many GPUs share one heat map."""
    if len(gpus) > _MOST_AREAS:
        rows = [kernels for kernels, _ in gpus[:_MOST_HEAT_ROWS]]
        heat = {
            "type": "heatmap",
            "zmin": 0,
            "zmax": 100,
            "x": _rounded(rows[0].seconds),
            "y": [label(row.name) for row in rows],
            "z": [np.round(row.values).astype(int).tolist() for row in rows],
            "colorscale": [[0, "rgba(59,130,196,0.05)"], [1, BLUE]],
            "hovertemplate": "%{y}: %{z}% at %{x} s<extra></extra>",
        }
        layout = {"xaxis": _SECONDS, "yaxis": {"type": "category", "autorange": "reversed"}}
        title = "Share of time running kernels, %" + _first(len(rows), len(gpus))
        return [Chart(title, min(120 + 16 * len(rows), 900), [heat], layout)]
    layout = {"xaxis": _SECONDS, "yaxis": {"range": [0, 101], "ticksuffix": "%"}}
    return [
        Chart(
            kernels.name,
            220,
            [
                {**_scatter(line), "name": name, "fill": "tozeroy", "line": _thin(color)}
                for line, name, color in ((kernels, "Kernels", BLUE), (copies, "Copies", ORANGE))
            ],
            layout,
        )
        for kernels, copies in gpus
    ]


def metric(measured: Metric) -> Chart:
    unit = {"tickformat": "~s", "ticksuffix": "B"} if measured.unit == "bytes" else {}
    return Chart(
        (f"{measured.name} ({measured.unit})" if measured.unit else measured.name)
        + _first(len(measured.lines), measured.count),
        220,
        [{**_scatter(line), "connectgaps": True, "line": _thin(None)} for line in measured.lines],
        {"xaxis": _SECONDS, "yaxis": {"rangemode": "tozero", **unit}},
    )


def waits(groups: Sequence[WaitGroup], owners: Mapping[int, str]) -> Chart | None:
    """Producers on the left, and on the right who waited for them. `owners` names the pids."""
    blocked = Counter[tuple[str, str]]()
    for group in groups:
        owner = f"{owners[group.pid]}: " if len(owners) > 1 else ""
        known = group.producer_stream is not None
        producer = f"work on stream {group.producer_stream}" if known else "unknown work"
        waiter = group.waiter if group.kind == "stream_wait" else "the host"
        blocked[label(owner + producer), label(f"{owner}{waiter} waits")] += group.blocked_ns
    links = dict((+blocked).most_common(_MOST_LINKS))
    if not links:
        return None
    nodes = list(dict.fromkeys(name for pair in links for name in pair))

    def total(name: str) -> int:
        return sum(ns for pair, ns in links.items() if name in pair)

    figure = {
        "type": "sankey",
        "node": {
            "label": [f"{name}, {format_duration(total(name))}" for name in nodes],
            "color": [ORANGE if name.endswith("waits") else BLUE for name in nodes],
            "pad": 30,
            "line": {"width": 0},
            "hoverinfo": "skip",
        },
        "link": {
            "source": [nodes.index(producer) for producer, _ in links],
            "target": [nodes.index(waiter) for _, waiter in links],
            "value": list(links.values()),
            "customdata": list(map(format_duration, links.values())),
            "color": "rgba(128,140,160,0.3)",
            "hovertemplate": "%{customdata}<extra></extra>",
        },
    }
    # A thin node's label reaches beyond it.
    layout = {"margin": {"l": 8, "r": 8, "t": 16, "b": 16}}
    return Chart("Who waited for whom, by time blocked", 80 + 24 * len(nodes), [figure], layout)


def steps(found: Steps) -> Chart | None:
    """Where there are many, the longest of each run of steps, so that no slow one is lost."""
    if len(found.steps) < _LEAST_STEPS:
        return None
    size = -(-len(found.steps) // _MOST_STEPS)
    runs = (found.steps[first : first + size] for first in range(0, len(found.steps), size))
    shown = [max(run, key=lambda step: step.end_ns - step.start_ns) for run in runs]
    index = [step.index for step in shown]
    busy = np.array([step.busy_ns for step in shown]) / 1e6
    idle = np.array([step.end_ns - step.start_ns for step in shown]) / 1e6 - busy
    bars = [
        {"type": "bar", "name": name, "x": index, "y": _rounded(ms), "marker": {"color": color}}
        for name, ms, color in (("Kernels", busy, BLUE), ("The rest", idle, ORANGE))
    ]
    layout = {"barmode": "stack", "yaxis": {"ticksuffix": " ms"}}
    return Chart(
        "Each step" if size == 1 else f"The longest of each {size} steps", 180, bars, layout
    )


def collectives(job: Job) -> Chart:
    ranks = sorted(job.ranks, key=lambda rank: -rank.late_ns)[:_MOST_RANKS]
    names = [f"rank {rank.rank}" for rank in ranks]
    parts = (
        ("Transfer", [rank.transfer_ns for rank in ranks], BLUE),
        ("Waiting for other ranks", [rank.waiting_ns for rank in ranks], ORANGE),
    )
    bars = [
        {"type": "bar", "orientation": "h", "name": name, "marker": {"color": color}}
        | {"y": names, "x": _rounded(np.array(times) / 1e9)}
        for name, times, color in parts
    ]
    layout = {"barmode": "stack", "xaxis": {"ticksuffix": " s"}, "yaxis": {"autorange": "reversed"}}
    title = "Time in collectives, latest rank first" + _first(len(ranks), len(job.ranks))
    return Chart(title, 80 + 24 * len(ranks), bars, layout)


def label(text: str, longest: int = 120) -> str:
    """plotly.js draws a subset of HTML, links included."""
    return html.escape(text if len(text) <= longest else text[: longest - 1] + "…", quote=False)


def _scatter(line: Line) -> dict[str, Any]:
    points = {"x": _rounded(line.seconds), "y": _rounded(line.values)}
    mode = "lines" if len(line.values) > 1 else "markers"
    return {"type": "scatter", "mode": mode, "name": label(line.name), **points}


def _thin(color: str | None) -> dict[str, Any]:
    return {"width": 1.2, "shape": "hv", "color": color}


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.5g}") for value in values.tolist()]


def _first(shown: int, count: int) -> str:
    return f": the first {shown} of {count:,}" if shown < count else ""
