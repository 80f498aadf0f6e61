"""Shows a `Diff`."""

from gputap.analysis.diff import Change, Diff, StepChange
from gputap.model import format_duration
from gputap.render.losses import show_losses
from gputap.render.page import Name, Page
from gputap.render.text import count_of

_TITLES = {"kernels": "Kernels", "copies": "Copies", "api": "API calls"}
_HEADERS = ["Verdict", "Change", "Before", "After", "Per", "Calls", "Name"]
_NOTABLE_SHARE = 0.01


def render(found: Diff, page: Page) -> None:
    if found.step:
        _step(found.step, page)
    else:
        page.paragraph("The runs do not both have steps, so they are compared call by call.")
    page.table("Totals", _HEADERS, found.totals, _row, optional=["Calls"], top=0)
    for key, title in _TITLES.items():
        every = getattr(found, key)
        if changes := [change for change in every if change.verdict != "noise"]:
            page.table(title, _HEADERS, changes, _row, optional=["Calls"], wrapped=["Name"])
        if quiet := len(every) - len(changes):
            page.paragraph(f"{title} within their noise: {quiet:,}")
    show_losses(page, "diff", found.losses, found.notes, shares=found.loss_shares)


def _step(step: StepChange, page: Page) -> None:
    before, after = map(format_duration, (step.before_ns, step.after_ns))
    noise = "" if step.noise_ns is None else f" ± {step.noise_ns / step.before_ns:.1%}"
    page.paragraph(
        f"Step: {step.verdict}, {step.growth:+.1%}{noise}. {before} → {after}, the medians of"
        f" {step.before_calls:,} and {count_of(step.after_calls, 'step')}."
    )
    if abs(share := step.cpu_speed_ns / step.before_ns) >= _NOTABLE_SHARE:
        page.paragraph(
            f"That leaves out {share:+.1%} from the CPU's speed, which wanders within each run too."
        )


def _row(change: Change) -> list[object]:
    calls = " → ".join(f"{n:,}" for n in dict.fromkeys([change.before_calls, change.after_calls]))
    growth = f"{change.growth:+.1%}" if change.before_each_ns else None
    times = map(format_duration, (change.before_each_ns, change.after_each_ns))
    return [change.verdict, growth, *times, change.per, calls, Name(change.name)]
