"""The Python API, which the commands also use. `gputap` exports these names."""

import copy
import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, get_args

from gputap._selected import SelectedInputs
from gputap.analysis.loss_shares import Caveats
from gputap.errors import GputapWarning, UsageError
from gputap.store.catalog import AgentIndex, Naming
from gputap.store.kernel_names import Spelling
from gputap.store.reader import ProcessTrace
from gputap.store.selection import Marker, Selection

if TYPE_CHECKING:
    import pandas
    from numpy.typing import NDArray

    from gputap import _results as results

Part = TypeVar("Part")
FromGraph = TypeVar("FromGraph", "results.Waits", "results.CriticalPath", "results.WhatIf")


class Trace:
    """The processes of one or more recordings. Each analysis is a method.

    With a `scheduler`, an analysis that reduces files one by one reads each in a worker, and skips
    damaged ones with a warning. It is the address of a Dask cluster, or `processes`.
    """

    def __init__(self, *inputs: str | os.PathLike[str], scheduler: str | None = None) -> None:
        self._selected = SelectedInputs(inputs, scheduler)

    @property
    def processes(self) -> "list[results.Process]":
        """Each process's pid, rank, host, command and times."""
        return self._map(_info)

    @property
    def files(self) -> list[Path]:
        """The files that it is read from."""
        return self._selected.files()

    def summary(
        self,
        *,
        by: Literal["name", "python", "class", "operator", "module", "phase"] = "name",
        by_rank: bool = False,
        categories: Sequence[str] = (),
        unfold: bool = False,
    ) -> "results.Summary":
        """Statistics of kernels, calls, copies and marker ranges by name, with the losses.

        `categories` keeps only some calls and ranges, such as ["HIP", "MARKER"]. `by` adds GPU
        time under that word. With `unfold`, each layer's modules are rows of their own.
        """
        from gputap.analysis.summary import By, combine, tallies_of

        _check_choice("by", by, get_args(By))
        parts = self._map(partial(tallies_of, by=by, folds_layers=not unfold))
        return combine(parts, [categories] if isinstance(categories, str) else categories, by_rank)

    def python_lines(self) -> "list[results.Statistic]":
        """GPU time by the line of Python that launched it, as `summary --by python`."""
        from gputap.analysis.launch_stacks import tally_python_lines
        from gputap.analysis.tally import Tally

        return Tally.sum(self._map(tally_python_lines)).statistics()

    def steps(self) -> "results.Steps":
        """The iterations of the job, found by markers or by the repetition of its kernels."""
        from gputap.analysis.steps import combine, part_of

        return combine(self._map(part_of))

    def why(self) -> "results.Verdict":
        """How busy each GPU was, why it idled, and the findings worth acting on."""
        from gputap.analysis.why import combine, verdict_of

        return combine(self._map(verdict_of, in_threads=False))

    def roofline(self) -> "results.Roofline":
        """What bounds each kernel, its share of each peak, and what it would gain at its roof."""
        from gputap.analysis.roofline import combine, part_of

        return combine(self._map(part_of, in_threads=False))

    def memory(self) -> "results.Memory":
        """What held GPU memory at its peak, what grows, and what was there when it ran out."""
        from gputap.analysis.memory import combine, memory_of

        return combine(self._map(memory_of))

    def threads(self) -> "results.Threads":
        """Every thread with its ids and life. `find` looks one up by any id at a time."""
        from gputap.analysis.threads import combine, threads_of

        return combine(self._map(threads_of))

    def hotspots(self) -> "results.Hotspots":
        """The hottest CPU functions, GPU source lines and GPU instructions."""
        from gputap.analysis.hotspots import combine, samples_of

        return combine(self._map(samples_of))

    def waits(self, *, each: bool = True) -> "results.Waits":
        """Each stream wait and host synchronization, with what it waited for and for how long.

        Without `each`, only the groups are made, which is quicker.
        """
        from gputap.analysis.waits import combine_waits, process_waits

        return self._reduce(partial(process_waits, each=each), combine_waits)

    def critical_path(
        self, range: str | None = None, *, each: bool = True
    ) -> "results.CriticalPath":
        """The chain of steps that set the length of the run, or of a marker range.

        Without `each`, the steps are summed and not listed, which is quicker.
        """
        from gputap.analysis.critical_path import longest_path, process_path

        path_of = partial(process_path, range_name=range, each=each)
        return self._reduce(path_of, lambda paths: longest_path(paths, range))

    def whatif(self, speedups: Mapping[str, float] | None = None) -> "results.WhatIf":
        """The run's length with speed-ups such as {"gemm": 2}; with none, what would gain most."""
        from gputap.analysis.whatif import combine_replays, process_replays

        replays_of = partial(process_replays, factors=speedups)
        return self._reduce(replays_of, lambda replays: combine_replays(replays, speedups))

    def diff(self, after: "Trace") -> "results.Diff":
        """What changed from this trace to `after`: the step, and each kernel, copy and call."""
        from gputap.analysis.diff import diff

        return diff(self._processes, after._processes)

    def ranks(self) -> "results.Job":
        """Each rank's clock offset and time in collectives, and the straggler if there is one."""
        from gputap.analysis.ranks import compare
        from gputap.analysis.ranks.digest import digest

        digests = self._selected.map(digest, in_threads=True, sums_runs=False)
        asked = [selection.ranks for selection in self._selected.selections if selection.ranks]
        return compare(digests, self._selected.damaged, asked[-1] if asked else ())

    def select(
        self,
        start: int | str | None = None,
        end: int | str | None = None,
        *,
        pids: Collection[int] = (),
        ranks: Collection[int] = (),
        start_marker: str | None = None,
        end_marker: str | None = None,
        inclusive: bool = True,
    ) -> Self:
        """A part of this trace. `start` and `end` are as for --start: "2.5s", "30%" or a marker.

        `start_marker` and `end_marker` are for names that look like times. Without `inclusive`,
        what crosses an edge of the window is left out.
        """
        edges = _edge("start", start, start_marker), _edge("end", end, end_marker)
        chosen = _numbers("pids", pids), _numbers("ranks", ranks)
        return self._with(self._selected.select(Selection(*edges, *chosen, inclusive)))

    def rename(
        self,
        spelling: Spelling = "demangled",
        *,
        by_marker: bool = False,
        agent_index: AgentIndex | None = None,
    ) -> Self:
        """This trace with other names, as with -M or -T, --kernel-rename and --agent-index."""
        _check_choice("spelling", spelling, get_args(Spelling))
        _check_choice("agent_index", agent_index, [None, *get_args(AgentIndex)])
        return self._with(self._selected.rename(Naming(spelling, by_marker, agent_index)))

    def export(
        self,
        format: str | Sequence[str] = "pftrace",
        directory: str | os.PathLike[str] = ".",
        name: str = "out",
        *,
        annotate_args: bool = True,
        annotate_kfd: bool = True,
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
            event_details=annotate_kfd,
            counters=annotate_pmc,
            by_queue=group_by_queue,
            dependencies=dependencies,
        )
        formats = [format] if isinstance(format, str) else format
        converted = convert(
            self._processes, formats, Path(directory, name), style, aligns_clocks=align_clocks
        )
        for warning in converted.warnings:
            warnings.warn(warning, GputapWarning, stacklevel=2)
        return converted.paths

    def merge(self, path: str | os.PathLike[str]) -> None:
        """Writes one rocpd database with all its processes."""
        from gputap.export.files import staged
        from gputap.store.merge import merge

        with staged(Path(path).parent, self.files) as stage:
            merge(self._processes, stage / Path(path).name)

    def report(self, path: str | os.PathLike[str] = "report.html", *, whole: bool = False) -> None:
        """Writes one HTML page with every analysis."""
        from gputap.report.page import write_report

        write_report(self._processes, Path(path), whole=whole)

    def table(self, name: str) -> "dict[str, NDArray[Any]]":
        """A table as numpy columns. Unknown is -1, or None in a column of text.

        They are `kernels`, `copies`, `regions`, `marks`, `metrics`, `counters`, `operators`,
        `allocations` and `collectives`.
        """
        from gputap.analysis.tables import read_table

        return read_table(self._processes, name)

    def dataframe(self, name: str) -> "pandas.DataFrame":
        """As `table`, for pandas."""
        from gputap.analysis.tables import as_dataframe

        return as_dataframe(self.table(name))

    def query(self, sql: str, script: str = "") -> list[dict[str, Any]]:
        """The rows of a read-only query. `script` runs first, and may make temporary views.

        A column whose name comes again gets a number: `name`, `name:1`.
        """
        from gputap.store.query import unique_names

        with self.cursor(sql, script) as cursor:
            keys = unique_names(cursor.columns)
            return [dict(zip(keys, row, strict=True)) for row in cursor.rows]

    def cursor(self, sql: str, script: str = "") -> "AbstractContextManager[results.Cursor]":
        """As `query`, for more rows than fit in memory. Read them inside the `with` block."""
        from gputap.store.query import run_query

        return run_query(self._processes, sql, script)

    @property
    def _processes(self) -> list[ProcessTrace]:
        """For an analysis that needs them all here, whatever the scheduler."""
        return self._selected.processes()

    def _map(self, function: Callable[[ProcessTrace], Part], in_threads: bool = True) -> list[Part]:
        """`function` of each process, on the scheduler if there is one. It must be importable.

        `in_threads=False` is for a function whose memory grows with the trace.
        """
        return self._selected.map(function, in_threads)

    def _reduce(
        self, function: Callable[[ProcessTrace], Part], combine: Callable[[list[Part]], FromGraph]
    ) -> FromGraph:
        """For an analysis of the dependency graph. Its result also gets the losses and notes."""
        pairs = self._map(partial(_with_caveats, function), in_threads=False)
        caveats = Caveats.sum(own for _, own in pairs)
        result = combine([part for part, _ in pairs])
        return replace(
            result, losses=caveats.losses, loss_shares=caveats.shares, notes=caveats.notes
        )

    def _with(self, selected: SelectedInputs) -> Self:
        trace = copy.copy(self)
        trace._selected = selected
        return trace


def _with_caveats(
    function: Callable[[ProcessTrace], Part], process: ProcessTrace
) -> tuple[Part, Caveats]:
    return function(process), Caveats.of(process)


def _info(process: ProcessTrace) -> "results.Process":
    return process.info


def _edge(name: str, time: int | str | None, marker: str | None) -> int | str | Marker | None:
    if time is not None and marker is not None:
        raise UsageError(f"give {name} or {name}_marker, not both")
    return time if marker is None else Marker(marker)


def _numbers(name: str, values: Collection[int] | None) -> set[int]:
    if isinstance(values, int | str):
        raise UsageError(f"{name} is a list of numbers, such as [0, 3], and not {values!r}")
    return set() if values is None else set(values)


def _check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise UsageError(f"{name} is one of {', '.join(map(repr, choices))}, and not {value!r}")
