"""The report's charts, as plotly.js figures. Each has a bounded size, whatever the trace's."""

import html
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputap.analysis.flame import Box
from gputap.analysis.waits import WaitGroup
from gputap.model import format_duration
from gputap.report.over_time import Line, Metric

_MOST_AREAS, _MOST_HEAT_ROWS, _MOST_LINKS = 4, 256, 24
_LEAST_FLAME_ROWS = 12
_BLUE, _ORANGE = "#3b82c4", "#e0892f"
_WARM = ("#f2b264", "#ee9b5b", "#f4c978", "#eb8a62", "#f0a878", "#e9bd5e")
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
            "y": [_label(row.name) for row in rows],
            "z": [np.round(row.values).astype(int).tolist() for row in rows],
            "colorscale": [[0, "rgba(59,130,196,0.05)"], [1, _BLUE]],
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
                for line, name, color in ((kernels, "Kernels", _BLUE), (copies, "Copies", _ORANGE))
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


def waits(groups: Sequence[WaitGroup]) -> Chart | None:
    """Producers on the left, and on the right who waited for them, over all processes."""
    blocked = Counter[tuple[str, str]]()
    for group in groups:
        known = group.producer_stream is not None
        producer = f"work on stream {group.producer_stream}" if known else "unknown work"
        waiter = group.waiter if group.kind == "stream_wait" else "the host"
        blocked[producer, f"{waiter} waits"] += group.blocked_ns
    links = dict((+blocked).most_common(_MOST_LINKS))
    if not links:
        return None
    nodes = list(dict.fromkeys(name for pair in links for name in pair))

    def total(name: str) -> int:
        return sum(ns for pair, ns in links.items() if name in pair)

    figure = {
        "type": "sankey",
        "node": {
            "label": [f"{name}<br>{format_duration(total(name))}" for name in nodes],
            "color": [_ORANGE if name.endswith("waits") else _BLUE for name in nodes],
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
    return Chart("Who waited for whom, by time blocked", 100 + 36 * len(nodes), [figure], {})


def flame(title: str, boxes: Sequence[Box]) -> Chart | None:
    if not boxes:
        return None
    depths = [0]
    for box in boxes[1:]:
        depths.append(depths[box.parent] + 1)
    # Thin towers, as imports make, would fill the screen. Zooming in shows what is cut off.
    wide = (
        d for d, box in zip(depths, boxes, strict=True) if box.total_ns >= boxes[0].total_ns / 40
    )
    rows = min(max(depths), max(*wide, _LEAST_FLAME_ROWS) + 2) + 1
    figure = {
        "type": "icicle",
        "maxdepth": rows,
        "ids": [str(number) for number in range(len(boxes))],
        "parents": [str(box.parent) if box.parent >= 0 else "" for box in boxes],
        "labels": [_label(box.name, 60) for box in boxes],
        "values": [box.total_ns for box in boxes],
        "hovertext": [
            f"{_label(box.name)}<br>{_label(box.place)}<br>{format_duration(box.total_ns)},"
            f" {box.total_ns / boxes[0].total_ns:.1%}"
            for box in boxes
        ],
        "marker": {"colors": list(map(_color, boxes)), "line": {"width": 0.5, "color": "#0006"}},
        "tiling": {"orientation": "v", "flip": "y", "pad": 0},
        "textfont": {"color": "#1c1c1c", "size": 11},
        "textposition": "middle left",
        "pathbar": {"visible": False},
        "branchvalues": "total",
        "hoverinfo": "text",
        "leaf": {"opacity": 1},
    }
    layout = {"uniformtext": {"minsize": 10, "mode": "hide"}, "margin": dict.fromkeys("lrtb", 0)}
    return Chart(title, 24 * rows, [figure], layout)


def _color(box: Box) -> str:
    return "#8fbce6" if box.place == "GPU" else _WARM[sum(map(ord, box.name[:40])) % len(_WARM)]


def _label(text: str, longest: int = 120) -> str:
    """plotly.js draws a subset of HTML, links included."""
    return html.escape(text if len(text) <= longest else text[: longest - 1] + "…", quote=False)


def _scatter(line: Line) -> dict[str, Any]:
    points = {"x": _rounded(line.seconds), "y": _rounded(line.values)}
    mode = "lines" if len(line.values) > 1 else "markers"
    return {"type": "scatter", "mode": mode, "name": _label(line.name), **points}


def _thin(color: str | None) -> dict[str, Any]:
    return {"width": 1.2, "shape": "hv", "color": color}


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.5g}") for value in values.tolist()]


def _first(shown: int, count: int) -> str:
    return f": the first {shown} of {count:,}" if shown < count else ""
