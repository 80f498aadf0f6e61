"""Prints the answer of `gputap summary` in each of its formats."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Any, TextIO

from gputap.analysis.launch_stacks import NO_STACK
from gputap.analysis.summary import Summary
from gputap.analysis.tally import Statistic
from gputap.cli.output import print_json, printable, say
from gputap.cli.summary import TITLES, caveats, print_statistics, print_summary
from gputap.export.csv.cells import Cell
from gputap.export.labels import process_label
from gputap.export.sheets import Sheet, print_sheets
from gputap.model import Process

_COLUMNS = (
    *("Name", "Calls", "DURATION (nsec)", "AVERAGE (nsec)", "PERCENT (INC)"),
    *("MIN (nsec)", "MAX (nsec)", "STD_DEV"),
)
_COUNTER_COLUMNS = ("Kernel", "Counter", "Dispatches", "Total", "Mean")
_TITLES = {**TITLES, "python": "GPU time by Python line", "domains": "Categories"}


@dataclass(frozen=True)
class Section:
    process: Process | None
    """None for the whole trace, which comes first."""
    summary: Summary
    python: list[Statistic] | None

    @property
    def owner(self) -> str:
        return (
            f"{process_label(self.process, True)} (pid {self.process.pid})" if self.process else ""
        )

    def tables(self, with_domains: bool) -> dict[str, list[Statistic]]:
        named = {key: getattr(self.summary, key) for key in TITLES}
        shown = named if self.python is None else {"python": self.python}
        return shown | ({"domains": self.summary.domains} if with_domains else {})


def print_sections(
    sections: Sequence[Section], kind: str, file: TextIO, top: int | None, with_domains: bool
) -> None:
    if kind == "json":
        whole, *each = map(_as_json, sections)
        print_json(whole | ({"processes": each} if each else {}), file)
    elif kind == "console":
        for section in sections:
            _print_text(section, file, top, with_domains)
    elif kind == "csv":
        print_sheets(_csv_sheets(sections, top, with_domains), kind, file)
        for line in caveats(sections[0].summary):
            say(line)
    else:
        print_sheets(_titled_sheets(sections, top, with_domains), kind, file)
    python = sections[0].python
    if python is not None and all(row.name == NO_STACK for row in python):
        say("no GPU work has a Python stack; record with --python-stacks")


def _as_json(section: Section) -> dict[str, Any]:
    process = section.process
    owner = {"pid": process.pid, "rank": process.rank, "host": process.host} if process else {}
    python = {} if section.python is None else {"python": section.python}
    return owner | vars(section.summary) | python


def _print_text(section: Section, file: TextIO, top: int | None, with_domains: bool) -> None:
    if section.process:
        print(f"\n== {printable(section.owner)}\n", file=file)
    if with_domains:
        print_statistics(_TITLES["domains"], section.summary.domains, top, file)
    if section.python is None:
        print_summary(section.summary, top, file)
    else:
        print_statistics(_TITLES["python"], section.python, top, file)
        file.writelines(f"{printable(line)}\n" for line in caveats(section.summary))


def _csv_sheets(
    sections: Sequence[Section], top: int | None, with_domains: bool
) -> Iterator[Sheet]:
    """One table, so that any reader takes it. Counters have other columns, and follow it."""
    rows: list[list[Cell]] = []
    counters: list[list[Cell]] = []
    for section in sections:
        pid = section.process.pid if section.process else None
        for key, table in section.tables(with_domains).items():
            rows += [[*_cells(row), key, pid] for row in table[:top]]
        counters += [[*astuple(row), pid] for row in section.summary.counters]
    yield Sheet("", [*_COLUMNS, "Table", "Process_Id"], rows)
    if counters:
        yield Sheet("", [*_COUNTER_COLUMNS, "Process_Id"], counters)


def _titled_sheets(
    sections: Sequence[Section], top: int | None, with_domains: bool
) -> Iterator[Sheet]:
    for section in sections:
        summary, owner = section.summary, f" of {section.owner}" if section.process else ""
        for key, table in section.tables(with_domains).items():
            if table:
                yield Sheet(_TITLES[key] + owner, _COLUMNS, map(_cells, table[:top]))
        if summary.marks:
            yield Sheet("Marks" + owner, ["Name", "Count"], list(summary.marks.items())[:top])
        if summary.counters:
            yield Sheet("Counters" + owner, _COUNTER_COLUMNS, map(astuple, summary.counters))
        if lines := caveats(summary):
            yield Sheet("Losses and notes" + owner, ["What"], [[line] for line in lines])


def _cells(row: Statistic) -> list[Cell]:
    mean, percent = round(row.total_ns / row.calls, 6), round(row.percent, 6)
    return [row.name, row.calls, row.total_ns, mean, percent, row.min_ns, row.max_ns, row.stddev_ns]
