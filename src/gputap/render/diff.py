"""Shows a `Diff`."""

from gputap.analysis.diff import Change, Diff
from gputap.model import format_duration
from gputap.render.page import Name, Page

_TITLES = {"kernels": "Kernels", "copies": "Copies", "api": "API calls"}
_HEADERS = ["Verdict", "Change", "Before", "After", "Calls", "Name"]


def render(found: Diff, page: Page) -> None:
    page.table("Totals", _HEADERS, found.totals, _row, top=0)
    for key, title in _TITLES.items():
        every = getattr(found, key)
        if changes := [change for change in every if change.verdict != "noise"]:
            page.table(title, _HEADERS, changes, _row, wrapped=["Name"])
        if quiet := len(every) - len(changes):
            page.paragraph(f"{title} within their noise: {quiet:,}")


def _row(change: Change) -> list[object]:
    calls = " → ".join(f"{n:,}" for n in dict.fromkeys([change.before_calls, change.after_calls]))
    growth = f"{change.growth:+.1%}" if change.before_ns else None
    times = map(format_duration, (change.before_ns, change.after_ns))
    return [change.verdict, growth, *times, calls, Name(change.name)]
