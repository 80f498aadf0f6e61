"""Writes the files of `rocpd convert -f csv`, and rocprofv3's statistics and PC samples."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gputap.analysis.summary import COPIES, KERNELS, tally
from gputap.analysis.tally import Tally
from gputap.export.csv import agents, traces
from gputap.export.csv.cells import Cell, as_text, write_csv
from gputap.export.csv.pc_samples import write_pc_samples_csv
from gputap.store.reader import ProcessTrace

_STATISTICS = "Name Calls TotalDurationNs AverageNs Percentage MinNs MaxNs StdDev"
_STEMS = {KERNELS: "kernel", COPIES: "memory_copy"}


def write_csv_set(processes: Sequence[ProcessTrace], folder: Path, name: str) -> None:
    """A kind of row that the trace lacks gets no file."""

    def path(kind: str) -> Path:
        return folder / f"{name}_{kind}.csv"

    write_csv(path("agent_info"), agents.COLUMNS, (r for p in processes for r in agents.rows(p)))
    for kind, (columns, rows) in traces.KINDS.items():
        write_csv(path(kind), ["Guid", *columns.split()], traces.of_all(processes, rows))
    write_pc_samples_csv(processes, path("pc_sampling"))

    tallies, by_stem = tally(processes), dict[str, Tally]()
    for category, timed in tallies.by_category.items():
        # A category is text from the trace, and must not choose a path.
        is_plain = category.isascii() and category.isidentifier() and len(category) < 64
        stem = _STEMS.get(category, category if is_plain and category != "domain" else "other")
        by_stem.setdefault(stem, Tally()).update(timed)
    by_stem["domain"] = Tally()
    for category, moments in tallies.domains().moments.items():
        by_stem["domain"].add(category.upper(), moments)
    for stem, timed in by_stem.items():
        write_csv(path(f"{stem}_stats"), _STATISTICS.split(), _statistics(timed))


def _statistics(timed: Tally) -> Iterator[list[Cell]]:
    for name, m, percent in timed.ranked():
        mean, percent, stddev = (round(value, 6) for value in (m.mean, percent, m.stddev))
        yield [as_text(name), m.calls, m.total, mean, percent, m.least, m.most, stddev]
