"""Shows a `WhatIf`."""

from gputap.analysis.whatif import WhatIf
from gputap.model import format_duration
from gputap.render.losses import show_losses
from gputap.render.page import Name, Page
from gputap.render.warnings import show_warnings

_NOTABLE_SHARE = 0.01


def render(answer: WhatIf, page: Page) -> None:
    def outcome(predicted_ns: int) -> list[str]:
        gain = answer.baseline_ns - predicted_ns
        share = f"{gain / (answer.baseline_ns or 1):.1%}"
        return [format_duration(gain), share, format_duration(predicted_ns)]

    baseline = format_duration(answer.baseline_ns)
    if answer.matches:
        gain, share, predicted = outcome(answer.predicted_ns)
        page.paragraph(f"{baseline} would become {predicted}, a gain of {gain} ({share}).")
        _show_untraced(answer, page)
        headers = ["Factor", "Kind", "Name"]
        page.table("Changed", headers, answer.matches, lambda m: [m.factor, m.kind, Name(m.name)])
    else:
        page.table(
            f"If one thing were twice as fast, in a run of {baseline}",
            ["Gain", "Share", "Run", "Kind", "Name"],
            answer.ranking,
            lambda one: [*outcome(one.predicted_ns), one.kind, Name(one.name)],
        )
    page.paragraph("The model assumes:")
    for assumption in answer.assumptions:
        page.paragraph(assumption, "- ")
    show_warnings(page, answer.warnings)
    show_losses(page, "whatif", answer.losses, answer.notes, shares=answer.loss_shares)


def _show_untraced(answer: WhatIf, page: Page) -> None:
    before, after = answer.untraced_baseline_ns, answer.untraced_predicted_ns
    added = max(answer.baseline_ns - before, answer.predicted_ns - after)
    if added > _NOTABLE_SHARE * answer.baseline_ns:
        page.paragraph(
            f"Without the tracer's overhead, an estimated {format_duration(before)} would become"
            f" {format_duration(after)} ({1 - after / max(before, 1):.1%})."
        )
