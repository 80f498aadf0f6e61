"""Shows the `ProcessUpdate` of `top`."""

import re

from gputap.analysis.updates import ProcessUpdate, Share
from gputap.model import format_duration, format_size
from gputap.render.page import Name, Page
from gputap.render.text import brief_duration, count_of
from gputap.render.why import BOUNDS, CAUSES

_BARS, _TREND = "▁▂▃▄▅▆▇█", 24
_MOST_FINDINGS = 3
_FOLDERS = re.compile(r"(?<=\()[^()]*/(?=[^/()]+:\d+\))")
_ORDERS = ("time", "calls", "mean")
_STOPS = {
    "limit": "No more windows: each leaves a little memory in the program.",
    "tracer_stays": "No more windows: the tracer could not be taken out of the program.",
}


def render(update: ProcessUpdate, page: Page, *, in_one_line: bool = False, order: int = 0) -> None:
    """`order` sorts the tables by time, calls or mean, in turn."""
    step = f"step {format_duration(update.step_ns)}" if update.step_ns else "no steps"
    busy = "no GPU work" if update.busy_percent is None else f"GPU {update.busy_percent:.0f}% busy"
    cost = f"{update.slowdown_percent:.1f}%"
    if in_one_line:
        findings = [finding.title for finding in update.findings[:1]]
        stop = [_STOPS[update.stopped]] if update.stopped else []
        page.line(", ".join([step, busy, f"cost {cost}", *findings, *stop]))
        return
    bound = f", {BOUNDS[update.bound]}" if update.bound else ""
    page.line(f"Process {update.pid}: {step} {_trend(update.step_history_ns)}{bound}")
    idle = [f"{p:.0f}% {CAUSES[cause]}" for cause, p in update.idle_percents.items() if p >= 1]
    page.line("; ".join([busy, *idle[:2]]))
    held = [
        f"Tensors peak at {format_size(g.peak_bytes)}. "
        for g in update.memory
        if g.source == "tensors"
    ]
    windows = count_of(update.windows, "window")
    page.line(
        f"{''.join(held[:1])}{windows} cost it about {cost} (budget {update.budget_percent:g}%)"
    )
    for text in [_STOPS[update.stopped], *update.notes] if update.stopped else ():
        page.paragraph(text)
    length = update.untraced_length_ns or update.length_ns
    for number, finding in enumerate(update.findings[:_MOST_FINDINGS], 1):
        # It comes first, since a long line loses its middle.
        share = f"{min(finding.cost_ns / length, 1):.0%}" if finding.cost_ns else ""
        page.line(_with_place(finding.title, page.name(finding.where)), f"{number}. {share:>4}  ")
    for title, rows in (
        ("Kernel", update.kernels),
        ("Operator", update.operators),
        ("Line", update.lines),
    ):
        if rows:
            _show_shares(page, title, rows, _ORDERS[order % len(_ORDERS)])


def _with_place(title: str, where: str) -> str:
    """Without the range or the kernel that the title names already."""
    first, _, rest = where.partition(", ")
    is_named = title.startswith(f"{where} ") or title.endswith(f" in {where}")
    place = "" if is_named else rest if title.endswith(f" in {first}") else where
    return ": ".join(filter(None, [title, _without_folders(place)]))


def _without_folders(place: str) -> str:
    return _FOLDERS.sub("", place)


def _trend(steps: list[int]) -> str:
    """From zero, so that noise looks flat."""
    shown = steps[-_TREND:]
    return "".join(_BARS[round((len(_BARS) - 1) * step / max(shown))] for step in shown)


def _show_shares(page: Page, title: str, rows: list[Share], order: str) -> None:
    def size(row: Share) -> float:
        return {"time": row.total_ns, "calls": row.calls, "mean": row.total_ns / row.calls}[order]

    def cells(row: Share) -> list[str]:
        mean = brief_duration(row.total_ns / row.calls)
        return [
            Name(row.name) if title == "Kernel" else _without_folders(row.name),
            f"{row.percent:.1f}%",
            f"{row.calls:,}",
            mean,
        ]

    shown = sorted(rows, key=size, reverse=True)[: page.top or None]
    page.table("", [f"{title}s by {order}", "Share", "Calls", "Mean"], shown, cells)
