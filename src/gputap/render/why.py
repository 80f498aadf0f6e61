"""Shows the `Verdict` of `why`, which `run` and `attach` also show."""

from gputap.analysis.findings import Finding, Kind
from gputap.analysis.why import GpuUse, Verdict, is_clear
from gputap.model import format_duration
from gputap.render.losses import show_losses
from gputap.render.page import Page
from gputap.render.text import count_of

CAUSES = {
    "host_late": "waiting for the CPU to launch work",
    "waiting_on_stream": "waiting on another stream",
    "copying": "copying",
    "launch_delay": "launch latency",
    "after_last_work": "after its last work",
    "not_recorded": "around a pause of the recording",
    "overhead": "the tracer's overhead, not the program's",
    "unknown": "not explained by the trace",
}
BOUNDS = {
    "gpu": "GPU-bound",
    "cpu": "CPU-bound",
    "partly_cpu": "partly CPU-bound",
    "copies": "bound by copies",
    "straggler": "held up by a straggler",
    "communication": "bound by communication",
    "partly_communication": "partly bound by communication",
}
_MOST_GPUS_IN_FULL = 2
_NOTABLE_SHARE = 0.03
_UNEVEN_SHARE = 0.1
_OF_MODELS = {"gemm", "convolution", "attention", "compiled"}


def render(verdict: Verdict, page: Page) -> None:
    if lead := _headline(verdict):
        page.paragraph(lead)
    for phase in filter(None, (verdict.startup, verdict.teardown)):
        if phase not in verdict.findings:
            place = f". Where: {phase.where}" if phase.where else ""
            page.paragraph(
                f"{phase.title}, and not judged: {format_duration(phase.cost_ns)}{place}"
            )
    page.blank()
    is_many = len({(gpu.pid, gpu.rank) for gpu in verdict.gpus}) > 1
    if len(verdict.gpus) > _MOST_GPUS_IN_FULL:
        headers = ["GPU", "Process", "Busy", "Idle", "Largest cause"]
        gpus = sorted(verdict.gpus, key=lambda gpu: gpu.busy_ns / _total(gpu))
        page.table("GPUs, least busy first", headers, gpus, _row, wrapped=headers[-1:])
    else:
        for gpu in verdict.gpus:
            _gpu(gpu, page, is_many)
    _show_work(verdict, page)
    page.blank()
    if not verdict.gpus:
        page.paragraph(
            "The trace has no GPU work. `gputap summary` and `hotspots` show the host's time."
        )
    elif is_clear(verdict):
        page.paragraph("Nothing stands out: no fault that gputap knows takes 5% of the time.")
    for number, finding in enumerate(verdict.findings, 1):
        owner = f" ({_owners(finding)})" if is_many and finding.kind != Kind.STRAGGLER else ""
        cost = f": {time_in_step(verdict, finding, finding.cost_ns)}" if finding.cost_ns else ""
        page.paragraph(f"{finding.title}{owner}{cost}", f"{number}. ")
        gain = f"about {time_in_step(verdict, finding, finding.gain_ns)}" if finding.gain_ns else ""
        for label, text in (
            ("Where", page.name(finding.where)),
            ("Seen", finding.evidence),
            ("Fix", finding.advice),
            ("Gain", gain),
        ):
            if text:
                page.paragraph(text, f"   {label + ':':7}")
        page.blank()
    for warning in verdict.warnings:
        page.paragraph(warning.text, "Warning: ")
    warned = verdict.lost_work() if verdict.gpus else {}
    losses = {name: count for name, count in verdict.losses.items() if name not in warned}
    show_losses(page, "why", losses, verdict.notes, shares=verdict.loss_shares)


def _headline(verdict: Verdict) -> str:
    """The step time, and what bounds it."""
    sentences = []
    if step := verdict.step_ns:
        if verdict.step_count == 1:
            sentences.append(f"The one whole step takes {format_duration(step)}.")
        else:
            count = count_of(verdict.step_count, "step")
            sentences.append(f"A step takes {format_duration(step)}, the median of {count}.")
        if (untraced := verdict.untraced_step_ns or step) < step * (1 - _NOTABLE_SHARE):
            sentences.append(f"Without tracing it takes about {format_duration(untraced)}.")
        if abs((mean := verdict.mean_step_ns or step) - step) > _UNEVEN_SHARE * step:
            sentences.append(f"The steps are uneven: their mean is {format_duration(mean)}.")
    if verdict.bound:
        sentences.append(f"The job is {BOUNDS[verdict.bound]}.")
    return " ".join(sentences)


def _show_work(verdict: Verdict, page: Page) -> None:
    total = sum(verdict.classes.values()) or 1
    shares = {name: ns / total for name, ns in verdict.classes.items()}
    # The names of a program's own kernels say little of their class.
    if shares.keys() & _OF_MODELS:
        listed = (f"{name} {s:.0%}" for name, s in shares.items() if s >= _NOTABLE_SHARE)
        page.paragraph(", ".join(listed), "GPU time: ")
    if verdict.at_limit:
        listed = (
            f"{name}, at {percent:.0f}% of peak" for name, percent in verdict.at_limit.items()
        )
        page.paragraph("; ".join(listed), "Near the limit: ")


def time_in_step(verdict: Verdict, finding: Finding, nanoseconds: int) -> str:
    """A finding's cost or gain. It has none of the tracer's time, so neither has its whole."""
    step = verdict.mean_step_ns or verdict.step_ns
    if step is None or finding.kind == Kind.TEARDOWN or not verdict.length_ns:
        return format_duration(nanoseconds)
    in_step = min(nanoseconds / verdict.length_ns, 1) * step
    share = min(nanoseconds / (verdict.untraced_length_ns or verdict.length_ns), 1)
    return f"{format_duration(in_step)} a step ({share:.0%})"


def _owners(finding: Finding) -> str:
    if finding.rank is None:
        return f"pid {finding.pid}"
    others = len(finding.ranks) - 1
    return f"rank {finding.rank}" + (f" and {count_of(others, 'other')}" if others else "")


def _total(gpu: GpuUse) -> int:
    return gpu.busy_ns + sum(gpu.idle_ns.values()) or 1


def _owner(gpu: GpuUse) -> str:
    return f"pid {gpu.pid}" if gpu.rank is None else f"rank {gpu.rank}"


def _row(gpu: GpuUse) -> list[object]:
    (cause, ns), total = next(iter(gpu.idle_ns.items())), _total(gpu)
    shares = (f"{time / total:.0%}" for time in (gpu.busy_ns, total - gpu.busy_ns))
    return [gpu.gpu, _owner(gpu), *shares, f"{CAUSES[cause]} ({ns / total:.0%})" if ns else None]


def _gpu(gpu: GpuUse, page: Page, with_owner: bool) -> None:
    total = _total(gpu)
    details = ", ".join(
        filter(None, [gpu.name if gpu.name != "GPU" else "", _owner(gpu) if with_owner else ""])
    )
    label = f"GPU {gpu.gpu} ({details})" if details else f"GPU {gpu.gpu}"
    page.paragraph(f"{label} ran kernels {gpu.busy_ns / total:.0%} of {format_duration(total)}")
    for cause, ns in gpu.idle_ns.items():
        if ns >= total / 200:
            page.paragraph(CAUSES[cause], f"  idle {ns / total:4.0%} {format_duration(ns):>10}  ")
