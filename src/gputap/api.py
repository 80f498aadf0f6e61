"""The Python API. `gputap` exports these names."""

import copy
import os
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gputap.errors import UsageError
from gputap.importers.inputs import open_inputs

if TYPE_CHECKING:
    import pandas
    from numpy.typing import NDArray

    from gputap.analysis.critical_path import CriticalPath
    from gputap.analysis.diff import Diff
    from gputap.analysis.hotspots import Hotspots
    from gputap.analysis.ranks import Job
    from gputap.analysis.summary import Summary
    from gputap.analysis.tally import Statistic
    from gputap.analysis.threads import Threads
    from gputap.analysis.waits import Waits
    from gputap.analysis.whatif import WhatIf
    from gputap.analysis.why import Verdict


class Trace:
    """The processes of one or more recordings. Each analysis is a method."""

    def __init__(self, *inputs: str | os.PathLike[str]) -> None:
        self._processes = open_inputs(inputs)

    def summary(self) -> "Summary":
        """Statistics of kernels, calls, copies and marker ranges by name, with the losses."""
        from gputap.analysis.summary import summarize

        return summarize(self._processes)

    def python_lines(self) -> "list[Statistic]":
        """GPU time by the line of Python that launched it, as `summary --by python`."""
        from gputap.analysis.launch_stacks import gpu_time_by_python_line

        return gpu_time_by_python_line(self._processes)

    def why(self) -> "Verdict":
        """How busy each GPU was, why it idled, and the findings worth acting on."""
        from gputap.analysis.why import why

        return why(self._processes)

    def threads(self) -> "Threads":
        """Every thread with its ids and life. `find` looks one up by any id at a time."""
        from gputap.analysis.threads import threads

        return threads(self._processes)

    def hotspots(self) -> "Hotspots":
        """The hottest CPU functions, GPU source lines and GPU instructions."""
        from gputap.analysis.hotspots import hotspots

        return hotspots(self._processes)

    def waits(self) -> "Waits":
        """Each stream wait and host synchronisation, with what it waited for and for how long."""
        from gputap.analysis.waits import waits

        return waits(self._processes)

    def critical_path(self, range: str | None = None) -> "CriticalPath":
        """The chain of steps that set the length of the run, or of a marker range."""
        from gputap.analysis.critical_path import critical_path

        return critical_path(self._processes, range)

    def whatif(self, speedups: Mapping[str, float] | None = None) -> "WhatIf":
        """The run's length with speed-ups such as {"gemm": 2}; with none, what would gain most."""
        from gputap.analysis.whatif import whatif

        return whatif(self._processes, speedups)

    def diff(self, after: "Trace") -> "Diff":
        """What changed from this trace to `after`, by kernel, copy and call."""
        from gputap.analysis.diff import diff

        return diff(self._processes, after._processes)

    def ranks(self) -> "Job":
        """Each rank's clock offset and time in collectives, and the straggler if there is one."""
        from gputap.analysis.ranks import ranks

        return ranks(self._processes)

    def select(
        self,
        start: int | str | None = None,
        end: int | str | None = None,
        *,
        pids: Collection[int] = (),
        ranks: Collection[int] = (),
    ) -> Self:
        """A part of this trace. `start` and `end` are as for --start: "2.5s", "30%" or a marker."""
        from gputap.store.selection import Selection, select

        part = copy.copy(self)
        part._processes = select(self._processes, Selection(start, end, pids, ranks))
        return part

    def export(
        self,
        format: str = "pftrace",
        directory: str | os.PathLike[str] = ".",
        name: str = "out",
        *,
        annotate_args: bool = True,
        annotate_pmc: bool = False,
        group_by_queue: bool = False,
        dependencies: bool | None = None,
        align_clocks: bool = True,
    ) -> list[Path]:
        """As `gputap convert -f FORMAT -d DIRECTORY -o NAME`. Returns the paths written."""
        from gputap.export.convert import convert
        from gputap.export.perfetto import Style

        style = Style(
            arguments=annotate_args,
            counters=annotate_pmc,
            by_queue=group_by_queue,
            dependencies=dependencies,
        )
        converted = convert(
            self._processes, [format], Path(directory, name), style, aligns_clocks=align_clocks
        )
        for warning in converted.warnings:
            warnings.warn(warning, stacklevel=2)
        return converted.paths

    def report(self, path: str | os.PathLike[str] = "report.html", *, whole: bool = False) -> None:
        """Writes one HTML page with every analysis."""
        from gputap.report.page import write_report

        write_report(self._processes, Path(path), whole=whole)

    def table(self, name: str) -> "dict[str, NDArray[Any]]":
        """`kernels`, `copies`, `regions`, `marks` or `metrics` as numpy columns. Unknown is -1."""
        from gputap.store.user_tables import read_table

        return read_table(self._processes, name)

    def dataframe(self, name: str) -> "pandas.DataFrame":
        """As `table`, for pandas."""
        try:
            import pandas
        except ImportError as error:
            raise UsageError("this needs pandas: pip install 'gputap[pandas]'") from error
        return pandas.DataFrame(self.table(name))

    def query(self, sql: str) -> list[dict[str, Any]]:
        """The rows of a read-only query, as `gputap query` runs it."""
        from gputap.store.query import run_query

        with run_query(self._processes, sql) as answer:
            return [dict(zip(answer.columns, row, strict=True)) for row in answer.rows]
