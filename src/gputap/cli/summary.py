"""Prints a summary as tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TextIO

from gputap.cli.output import print_table, printable
from gputap.model import format_duration

if TYPE_CHECKING:
    from gputap.analysis.summary import Summary
    from gputap.analysis.tally import Statistic

TITLES = {
    "kernels": "Kernels",
    "copies": "Copies and memsets",
    "api": "API calls",
    "markers": "Marker ranges",
    "other": "Other ranges",
}


def print_summary(summary: "Summary", top: int | None = None, file: TextIO | None = None) -> None:
    """Shows the `top` largest rows of each table, and every loss and note."""
    for key, title in TITLES.items():
        print_statistics(title, getattr(summary, key), top, file)
    if summary.marks:
        marks = [(name, f"{count:,}") for name, count in summary.marks.items()]
        print_table(_titled("Marks", marks, top), ["Name", "Count"], marks[:top], file)
    if summary.counters:
        print_table(
            "Counters by kernel",
            ["Kernel", "Counter", "Dispatches", "Total", "Mean"],
            (
                [
                    row.kernel,
                    row.counter,
                    f"{row.dispatches:,}",
                    f"{row.total:,.2f}",
                    f"{row.mean:,.2f}",
                ]
                for row in summary.counters
            ),
            file,
        )
    if not summary.domains and not summary.marks:
        print("The trace holds no kernels, copies, calls or markers.", file=file)
    for line in caveats(summary):
        print(printable(line), file=file)


def print_statistics(
    title: str, rows: "Sequence[Statistic]", top: int | None = None, file: TextIO | None = None
) -> None:
    def cells(row: "Statistic") -> list[str]:
        times = (row.total_ns, row.mean_ns, row.min_ns, row.max_ns, row.stddev_ns)
        return [row.name, f"{row.calls:,}", f"{row.percent:.1f}%", *map(format_duration, times)]

    if rows:
        headers = ["Name", "Calls", "Share", "Total", "Mean", "Min", "Max", "Std dev"]
        print_table(_titled(title, rows, top), headers, map(cells, rows[:top]), file)


def caveats(summary: "Summary") -> list[str]:
    """A line for each loss and note."""
    lines = []
    for name, count in summary.losses.items():
        detail = summary.loss_details[name]
        lines.append(f"Lost: {count:,} {name}" + (f" ({detail})" if detail else ""))
    return lines + [f"Note: {note.text}" for note in summary.notes]


def _titled(title: str, rows: Sequence[object], top: int | None) -> str:
    return title if top is None or len(rows) <= top else f"{title} (top {top} of {len(rows):,})"
