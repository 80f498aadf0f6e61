"""Shows the `Verdict` of `why`, which `run` and `attach` also show."""

from gputap.analysis.why import GpuUse, Verdict
from gputap.model import format_duration
from gputap.render.page import Page

_CAUSES = {
    "host_late": "host late",
    "waiting_on_stream": "waiting on another stream",
    "copying": "copying",
    "launch_delay": "launch delay",
    "after_last_work": "after its last work",
    "not_recorded": "around a pause of the recording, or held up by gputap",
    "unknown": "not explained by the trace",
}
_MOST_GPUS = 16


def render(verdict: Verdict, page: Page) -> None:
    is_many = len({(gpu.pid, gpu.rank) for gpu in verdict.gpus}) > 1
    shown = verdict.gpus
    if len(shown) > _MOST_GPUS:
        shown = sorted(shown, key=lambda gpu: gpu.busy_ns)[:_MOST_GPUS]
    for gpu in shown:
        _gpu(gpu, page, is_many)
    if more := len(verdict.gpus) - len(shown):
        page.paragraph(f"{more:,} busier GPUs are not shown; --json has all.")
    page.blank()
    if not verdict.gpus:
        page.paragraph(
            "The trace has no GPU work. `gputap summary` and `hotspots` show the host's time."
        )
    elif not verdict.findings:
        page.paragraph("Nothing stands out: no one cause takes 5% of the time.")
    for number, finding in enumerate(verdict.findings, 1):
        owner = f" (pid {finding.pid})" if is_many else ""
        page.paragraph(f"{finding.title}{owner}: {format_duration(finding.cost_ns)}", f"{number}. ")
        page.paragraph(page.name(finding.where), "   Where: ")
        page.paragraph(finding.advice, "   ")
        page.blank()
    losses = verdict.lost_work()
    if losses and verdict.gpus:
        lost = ", ".join(f"{count:,} {name}" for name, count in losses.items())
        page.blank()
        page.paragraph(f"Work that was lost looks like idle time. This trace lost: {lost}.")


def _gpu(gpu: GpuUse, page: Page, with_owner: bool) -> None:
    total = gpu.busy_ns + sum(gpu.idle_ns.values()) or 1
    owner = f"pid {gpu.pid}" if gpu.rank is None else f"rank {gpu.rank}"
    details = ", ".join(
        filter(None, [gpu.name if gpu.name != "GPU" else "", owner if with_owner else ""])
    )
    label = f"GPU {gpu.gpu} ({details})" if details else f"GPU {gpu.gpu}"
    page.paragraph(f"{label} ran kernels {gpu.busy_ns / total:.0%} of {format_duration(total)}")
    for cause, ns in gpu.idle_ns.items():
        if ns >= total / 200:
            page.paragraph(_CAUSES[cause], f"  idle {ns / total:4.0%} {format_duration(ns):>10}  ")
