"""Prints the verdict of `why`, which `run` and `attach` also show."""

import sys
from typing import TYPE_CHECKING, TextIO

from gputap.cli.output import printable
from gputap.model import format_duration

if TYPE_CHECKING:
    from gputap.analysis.why import GpuUse, Verdict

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
_LONGEST_PLACE = 120


def print_why(verdict: "Verdict", file: TextIO | None = None) -> None:
    is_many = len({(gpu.pid, gpu.rank) for gpu in verdict.gpus}) > 1
    shown = verdict.gpus
    if len(shown) > _MOST_GPUS:
        shown = sorted(shown, key=lambda gpu: gpu.busy_ns)[:_MOST_GPUS]
    lines = [line for gpu in shown for line in _gpu_lines(gpu, is_many)]
    if more := len(verdict.gpus) - len(shown):
        lines.append(f"{more:,} busier GPUs are not shown; --json has all.")
    if not verdict.gpus:
        lines.append(
            "The trace has no GPU work. `gputap summary` and `hotspots` show the host's time."
        )
    elif not verdict.findings:
        lines += ["", "Nothing stands out: no one cause takes 5% of the time."]
    for number, finding in enumerate(verdict.findings, 1):
        owner = f" (pid {finding.pid})" if is_many else ""
        lines += ["", f"{number}. {_cut(finding.title)}{owner}: {format_duration(finding.cost_ns)}"]
        lines += [f"   Where: {_cut(finding.where)}", f"   {finding.advice}"]
    losses = verdict.lost_work()
    if losses and verdict.gpus:
        lost = ", ".join(f"{count:,} {name}" for name, count in losses.items())
        lines += ["", f"Work that was lost looks like idle time. This trace lost: {lost}."]
    print("\n".join(map(printable, lines)), file=file or sys.stdout)


def _gpu_lines(gpu: "GpuUse", with_owner: bool) -> list[str]:
    total = gpu.busy_ns + sum(gpu.idle_ns.values()) or 1
    owner = f"pid {gpu.pid}" if gpu.rank is None else f"rank {gpu.rank}"
    details = ", ".join(
        filter(None, [gpu.name if gpu.name != "GPU" else "", owner if with_owner else ""])
    )
    label = f"GPU {gpu.gpu} ({details})" if details else f"GPU {gpu.gpu}"
    return [f"{label} ran kernels {gpu.busy_ns / total:.0%} of {format_duration(total)}"] + [
        f"  idle {ns / total:4.0%} {format_duration(ns):>10}  {_CAUSES[cause]}"
        for cause, ns in gpu.idle_ns.items()
        if ns >= total / 200
    ]


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_PLACE else text[: _LONGEST_PLACE - 1] + "…"
