"""Shows a `CriticalPath`."""

from gputap.analysis.critical_path import CriticalPath, Part
from gputap.model import format_duration
from gputap.render.losses import show_losses
from gputap.render.page import Name, Page
from gputap.render.warnings import show_warnings


def render(path: CriticalPath, page: Page) -> None:
    if not path.length_ns:
        page.paragraph("The trace has no call, range or GPU work that takes any time.")
        return

    def size(kind: str, ns: int) -> list[str]:
        return [kind.replace("_", " "), format_duration(ns), f"{ns / path.length_ns:.1%}"]

    def row(part: Part) -> list[str]:
        return [*size(part.kind, part.total_ns), f"{part.steps:,}", Name(part.name)]

    title = "Critical path"
    title += f" of {path.occurrences:,} x {path.range}" if path.range else ""
    title += f" in pid {path.pid}, the longest of {path.processes:,}" if path.processes > 1 else ""
    title += f": {format_duration(path.length_ns)}"
    kinds = list(path.by_kind.items())
    page.table(title, ["Kind", "Time", "Share"], kinds, lambda pair: size(*pair), top=0)
    page.table("By name", ["Kind", "Time", "Share", "Steps", "Name"], path.parts, row)
    if path.guessed:
        page.paragraph(
            f"Dependencies that the trace does not state, inferred from times: {path.guessed:,}"
        )
    show_warnings(page, path.warnings)
    show_losses(page, "critical-path", path.losses, path.notes, shares=path.loss_shares)
