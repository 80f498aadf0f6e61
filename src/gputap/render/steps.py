"""Shows the `Steps` of a job."""

import numpy as np

from gputap.analysis.steps import Iteration, ProcessSteps, Steps
from gputap.model import format_duration
from gputap.render.losses import show_losses
from gputap.render.page import Page
from gputap.render.text import count_of

_EVIDENCE = {
    "optimizer": "the optimizer's kernels",
    "graph_launches": "graph launches",
    "repetition": "the repetition of the kernels",
}
_SLOW_RATIO = 1.5


def render(found: Steps, page: Page) -> None:
    if found.step_ns is None:
        page.paragraph(
            "The trace has no steps: no marker range names them, and its kernels do not repeat."
            ' Record for at least three steps, or put `with gputap.range("step"):` around one.'
        )
    else:
        _steps(found, found.step_ns, page)
    show_losses(page, "steps", found.losses, found.notes, shares=found.loss_shares)


def _steps(found: Steps, median: int, page: Page) -> None:
    origin, leading = found.steps[0].start_ns, found.processes[0]
    times = [step.end_ns - step.start_ns for step in found.steps]
    source = _EVIDENCE.get(found.evidence or "", f"the marker range {found.marker}")
    page.paragraph(f"{count_of(len(times), 'step')} of {format_duration(median)}, from {source}")
    quantiles = np.quantile(times, [0, 0.99, 1], method="inverted_cdf")
    fastest, slow, slowest = map(format_duration, quantiles)
    page.paragraph(
        f"Fastest {fastest}, 99th percentile {slow}, slowest {slowest}."
        f" GPU busy {leading.busy_ns / median:.0%}."
    )

    def row(step: Iteration) -> list[object]:
        time = step.end_ns - step.start_ns
        times = map(format_duration, (step.start_ns - origin, time, step.busy_ns))
        return [step.index, *times, f"{step.busy_ns / time:.0%}"]

    owner = ""
    if len(found.processes) > 1:
        headers = ["Rank", "Pid", "Steps", "Median", "GPU busy"]
        page.table("Processes", headers, found.processes, _process_row)
        owner = f" of pid {leading.pid}" if leading.rank is None else f" of rank {leading.rank}"
    headers = ["Step", "Start", "Time", "GPU busy", "Share"]
    page.table(f"Steps{owner}", headers, found.steps, row)
    unlisted = found.steps[page.top :] if page.top else []
    if slower := [s for s in unlisted if s.end_ns - s.start_ns > _SLOW_RATIO * median]:
        slower.sort(key=lambda step: step.start_ns - step.end_ns)
        page.table("Later steps that were slow", headers, slower, row)


def _process_row(process: ProcessSteps) -> list[object]:
    times = map(format_duration, (process.step_ns, process.busy_ns))
    return [process.rank, str(process.pid), f"{process.count:,}", *times]
