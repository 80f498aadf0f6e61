"""Shows `summary --by` class, operator, module or phase."""

from collections.abc import Sequence

from gputap.analysis.breakdown import OperatorStatistic, StepStatistic
from gputap.analysis.breakdown.graphs import GraphNode, GraphOutline
from gputap.analysis.summary import Summary
from gputap.model import format_duration
from gputap.render.page import Name, Page
from gputap.render.text import brief_duration, brief_shapes, count_of

BREAKDOWNS = {"class": "class_", "operator": "operator", "module": "module", "phase": "phase"}
"""The field of `Summary` for each word."""
_NOTABLE_SHARE = 0.05
_TIMES = ["Calls", "Share", "Total", "Per step", "Mean"]
_OPTIONAL = ["Total", "Mean", "Calls", "Type", "TFLOP/s", "GB/s", "Per step", "Of peak"]
_MOST_GRAPHS = 2


def breakdown_rows(summary: Summary) -> dict[str, Sequence[StepStatistic]]:
    found = {word: getattr(summary, field) for word, field in BREAKDOWNS.items()}
    return {word: rows for word, rows in found.items() if rows is not None}


def show_breakdown(summary: Summary, page: Page, by: str) -> None:
    rows, title = breakdown_rows(summary)[by], f"{(summary.device or '').upper()} time by {by}"
    if summary.operator:
        headers = ["Operator", "Shapes", "Type", *_TIMES, "TFLOP/s", "GB/s", "Of peak"]
        optional = [
            *_OPTIONAL,
            *([] if any(row.shapes for row in summary.operator) else ["Shapes"]),
        ]
        page.table(
            title, headers, summary.operator, _operator, optional=optional, wrapped=headers[:2]
        )
    elif rows:
        headers = [by.capitalize(), *_TIMES]
        page.table(
            title,
            headers,
            rows,
            lambda row: [row.name, *_times(row)],
            optional=_OPTIONAL,
            wrapped=headers[:1],
        )
    if summary.step_ns:
        page.paragraph(f"A steady step takes {format_duration(summary.step_ns)} on average.")
    if share := summary.model_flops_utilization:
        caveat = utilization_caveat(summary.unknown_flops_share)
        page.paragraph(f"Model FLOP utilization: {share:.1%} of the GPU's peak{caveat}.")
    for graph in (summary.graphs or [])[:_MOST_GRAPHS]:
        _show_graph(graph, page)
    if by == "class" and not rows:
        page.paragraph("The trace has no GPU work.")
    elif not summary.graphs and all(row.name.startswith("(") for row in rows):
        page.paragraph(
            f"The trace tells no {by}s. They come from a PyTorch program that is recorded without"
            " --no-framework, or from a trace by torch.profiler."
        )


def utilization_caveat(unknown_flops_share: float | None) -> str:
    if (unknown_flops_share or 0) < _NOTABLE_SHARE:
        return ""
    return f", without the {unknown_flops_share:.0%} of the products' time whose FLOPs are unknown"


def _times(row: StepStatistic) -> list[str | None]:
    step = None if row.per_step_ns is None else brief_duration(row.per_step_ns)
    total, mean = format_duration(row.total_ns), brief_duration(row.mean_ns)
    return [f"{row.calls:,}", f"{row.percent:.1f}%", total, step, mean]


def _operator(row: OperatorStatistic) -> list[str | None]:
    peak = max(row.compute_percent or 0, row.memory_percent or 0)
    return [
        row.name,
        brief_shapes(row.shapes) or None,
        row.dtype,
        *_times(row),
        f"{row.flops_per_second / 1e12:,.1f}" if row.flops_per_second else None,
        f"{row.bytes_per_second / 1e9:,.0f}" if row.bytes_per_second else None,
        f"{peak:.0f}%" if peak else None,
    ]


def _show_graph(graph: GraphOutline, page: Page) -> None:
    def row(item: tuple[int, int, GraphNode]) -> list[object]:
        repeats, place, node = item
        share = repeats * node.mean_ns * graph.launches / max(graph.total_ns, 1)
        mark = "" if repeats == 1 else "|" if place else f"{repeats} x"
        return [mark, Name(node.name), brief_duration(node.mean_ns), f"{share:.1%}"]

    nodes = [(block.repeats, *item) for block in graph.blocks for item in enumerate(block.nodes)]
    launches = count_of(graph.launches, "launch", "launches")
    title = f"A graph of {graph.node_count:,} nodes, in order ({launches})"
    page.table(title, ["Repeats", "Node", "Mean", "Share"], nodes, row, top=4 * page.top)
