"""Where did the time go? Statistics of kernels, calls, copies and marker ranges by name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.breakdown import (
    Breakdown,
    OperatorStatistic,
    StepStatistic,
    breakdown_of,
)
from gputap.analysis.breakdown.graphs import GraphOutline, graph_outlines
from gputap.analysis.launch_stacks import tally_python_lines
from gputap.analysis.loss_shares import loss_shares, recorded_of
from gputap.analysis.runs import Origin, note_on_runs, origin_of
from gputap.analysis.tally import Statistic, Tally, moments_by
from gputap.losses import Unit
from gputap.model import (
    API_CATEGORIES,
    MARKER_CATEGORY,
    NULL,
    SAMPLING_CATEGORIES,
    Loss,
    Note,
    process_label,
)
from gputap.result import Result
from gputap.store.catalog import normal_category
from gputap.store.columns import distinct_rows
from gputap.store.counters import Counters
from gputap.store.parallel import map_processes
from gputap.store.reader import KERNEL_NAME_COLUMNS, ProcessTrace

By: TypeAlias = Literal["name", "python", "class", "operator", "module", "phase"]

KERNELS, COPIES = "kernel_dispatch", "memory_copy"
_LATEST = np.iinfo(np.int64).max
UNTIMED = "rows_without_valid_times"
UNTIMED_DETAIL = "they end before they start or lack a time, and are left out"
_OF_BREAKDOWNS = ("step_ns", "model_flops_utilization", "unknown_flops_share")


@dataclass(frozen=True)
class KernelCounter:
    """A hardware counter over the dispatches of one kernel that measured it."""

    kernel: str
    counter: str
    dispatches: int
    total: float
    mean: float


@dataclass(frozen=True)
class Summary(Result, renderer="summary"):
    """Statistics by name. Each list has its largest total first."""

    kernels: list[Statistic]
    api: list[Statistic]
    copies: list[Statistic]
    markers: list[Statistic]
    other: list[Statistic]
    """Ranges of any other category, such as PyTorch's operators."""
    marks: dict[str, int]
    """How often each instant marker was set."""
    counters: list[KernelCounter]
    domains: list[Statistic]
    """One row a category."""
    losses: dict[str, int]
    loss_details: dict[str, str]
    notes: list[Note]
    loss_shares: dict[str, float]
    """Each loss as a fraction of all that there was, where that is known."""
    python: list[Statistic] | None = None
    """With `by="python"`: GPU time by the line that launched it."""
    processes: "list[ProcessSummary] | None" = None
    """With `by_rank`: each process's own."""
    class_: list[StepStatistic] | None = None
    """This and the next three are there if `by` names them. Its JSON key is `class`."""
    operator: list[OperatorStatistic] | None = None
    module: list[StepStatistic] | None = None
    phase: list[StepStatistic] | None = None
    device: Literal["gpu", "cpu"] | None = None
    """Whose time these four hold: with no GPU work, the operators' own time on the CPU."""
    step_ns: int | None = None
    """With these four: the mean steady step."""
    model_flops_utilization: float | None = None
    """With these four: what the steps' products would take at the peak, as a share of the steps."""
    graphs: list[GraphOutline] | None = None
    """By operator or module: the graphs whose capture was not recorded."""
    unknown_flops_share: float | None = None
    """With these four: the share of the products' time that the utilization leaves out."""

    def _json(self) -> dict[str, object]:
        """What was not asked for has no key."""
        always = _OF_BREAKDOWNS if self.device else ()
        keys = {
            key.removesuffix("_"): value
            for key, value in vars(self).items()
            if value is not None or key in (*always, "rank")
        }
        if self.processes is not None:
            keys["processes"] = [process._json() for process in self.processes]
        return keys


@dataclass(frozen=True, kw_only=True)
class ProcessSummary(Summary):
    """The summary of one process. `label` is its rank, command and host."""

    pid: int
    rank: int | None
    host: str
    label: str


@dataclass
class Tallies:
    by_category: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    marks: Counter[str] = field(default_factory=Counter)
    counter_totals: defaultdict[tuple[str, str], float] = field(
        default_factory=lambda: defaultdict(float)
    )
    counter_dispatches: Counter[tuple[str, str]] = field(default_factory=Counter)
    untimed: int = 0

    def update(self, other: "Tallies") -> None:
        for category, tally in other.by_category.items():
            self.by_category[category].update(tally)
        for key, total in other.counter_totals.items():
            self.counter_totals[key] += total
        self.marks.update(other.marks)
        self.counter_dispatches.update(other.counter_dispatches)
        self.untimed += other.untimed

    def domains(self) -> Tally:
        whole = Tally()
        for category, tally in self.by_category.items():
            whole.update(tally, under=category)
        return whole


@dataclass(frozen=True)
class ProcessTallies:
    origin: Origin
    tallies: Tallies
    python: Tally | None
    losses: list[Loss]
    notes: list[Note]
    recorded: Counter[Unit]
    by: By
    breakdown: Breakdown | None
    graphs: list[GraphOutline]


def summarize(processes: Sequence[ProcessTrace]) -> Summary:
    return combine(map_processes(tallies_of, processes))


def tallies_of(process: ProcessTrace, by: By = "name", folds_layers: bool = True) -> ProcessTallies:
    return ProcessTallies(
        origin_of(process),
        _tally_process(process),
        tally_python_lines(process) if by == "python" else None,
        process.losses,
        process.notes,
        recorded_of(process),
        by,
        None if by == "name" or by == "python" else breakdown_of(process, by, folds_layers),
        graph_outlines(process) if by in ("operator", "module") else [],
    )


def combine(
    parts: Sequence[ProcessTallies], categories: Sequence[str] = (), by_rank: bool = False
) -> Summary:
    """With `categories`, only the calls and ranges whose category starts with one of them count."""
    whole = _summary(parts, categories)
    if note := note_on_runs(part.origin for part in parts):
        whole.notes.insert(0, note)
    if not by_rank:
        return whole
    each = [
        ProcessSummary(
            **vars(_summary([part], categories)),
            pid=part.origin.process.pid,
            rank=part.origin.process.rank,
            host=part.origin.process.host,
            label=process_label(part.origin.process, with_host=True),
        )
        for part in parts
    ]
    return replace(whole, processes=each)


def _summary(parts: Sequence[ProcessTallies], categories: Sequence[str]) -> Summary:
    tallies = _sum(part.tallies for part in parts)
    python = [part.python for part in parts if part.python is not None]
    lists: defaultdict[str, Tally] = defaultdict(Tally)
    prefixes = (KERNELS, COPIES, *map(normal_category, categories or [""]))
    for category in list(tallies.by_category):
        if category.startswith(prefixes):
            lists[_list_of(category)].update(tallies.by_category[category])
        else:
            del tallies.by_category[category]
    losses = Counter({UNTIMED: tallies.untimed})
    details = {UNTIMED: UNTIMED_DETAIL}
    for loss in (loss for part in parts for loss in part.losses):
        losses[loss.name] += loss.count
        details.setdefault(loss.name, loss.detail)
    losses = +losses
    totals = tallies.counter_totals
    return Summary(
        kernels=lists["kernels"].statistics(),
        api=lists["api"].statistics(),
        copies=lists["copies"].statistics(),
        markers=lists["markers"].statistics(),
        other=lists["other"].statistics(),
        marks=dict(tallies.marks.most_common()),
        counters=[
            KernelCounter(*key, count, totals[key], totals[key] / count)
            for key, count in sorted(tallies.counter_dispatches.items())
        ],
        domains=tallies.domains().statistics(),
        losses=dict(losses.most_common()),
        loss_details={name: details[name] for name in losses},
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        loss_shares=loss_shares(losses, (part.recorded for part in parts)),
        python=Tally.sum(python).statistics() if python else None,
        processes=None,
        **_breakdown_fields(parts),
    )


def _breakdown_fields(parts: Sequence[ProcessTallies]) -> dict[str, Any]:
    if not (breakdowns := [part.breakdown for part in parts if part.breakdown]):
        return {}
    whole, by = Breakdown.sum(breakdowns), parts[0].by
    rows = whole.operator_statistics() if by == "operator" else whole.statistics()
    graphs = sorted((g for part in parts for g in part.graphs), key=lambda graph: -graph.total_ns)
    return {
        "class_" if by == "class" else by: rows,
        "device": "gpu" if whole.is_of_gpu else "cpu",
        "step_ns": whole.step_ns,
        "model_flops_utilization": whole.model_flops_utilization,
        "unknown_flops_share": whole.unknown_flops_share,
        "graphs": graphs if by in ("operator", "module") else None,
    }


def tally(processes: Sequence[ProcessTrace]) -> Tallies:
    return _sum(map_processes(_tally_process, processes))


def _sum(parts: Iterable[Tallies]) -> Tallies:
    whole = Tallies()
    for tallies in parts:
        whole.update(tallies)
    return whole


def _list_of(category: str) -> str:
    named = {KERNELS: "kernels", COPIES: "copies", MARKER_CATEGORY: "markers"}
    return named.get(category, "api" if category.endswith("_api") else "other")


def _tally_process(process: ProcessTrace) -> Tallies:
    tallies, names = Tallies(), process.names
    for category, name, start, end in _timed_rows(process):
        kept = (start >= 0) & (end >= start)
        tallies.untimed += int(np.count_nonzero(~kept))
        # Grouping by one column is quicker than by two.
        for (key,), moments in moments_by((end - start)[kept], (category << 32 | name)[kept]):
            kind, code = divmod(key, 1 << 32)
            if names[kind] not in SAMPLING_CATEGORIES:
                tallies.by_category[names[kind]].add(names[code], moments)
    if not process.tables.is_empty("rocpd_sample"):
        for part in process.parts():
            codes, counts = np.unique(part.marks.name, return_counts=True)
            tallies.marks.update({names[c]: int(n) for c, n in zip(codes, counts, strict=True)})
    if not process.tables.is_empty("rocpd_pmc_event"):
        _tally_counters(process, tallies)
    return tallies


def _timed_rows(process: ProcessTrace) -> Iterator[tuple[Ints, Ints, Ints, Ints]]:
    """Chunks of category, name, start and end. Reading no other column is most of the speed."""

    def read(table: str, *columns: str, where: str = "1") -> Iterator[dict[str, Ints]]:
        return process.tables.chunks(table, dict.fromkeys(("start", "end", *columns), "int"), where)

    tools = ", ".join(map(str, process.tool_threads.tolist()))
    holds = _holds(process)
    columns = ["event_id", "name_id", *(["tid"] if holds else [])]
    for rows in read("rocpd_region", *columns, where=f"tid NOT IN ({tools})"):
        (category_id,) = process.tables.of_events("rocpd_event", rows["event_id"], "category_id")
        category = process.category_codes(category_id)
        name = process.region_names(rows["event_id"], rows["name_id"], category)
        end = rows["end"]
        if holds:
            is_call = np.isin(category, process.codes(list(API_CATEGORIES)))
            held = np.minimum(_held_time(rows, holds), np.maximum(end - rows["start"], 0))
            end = end - held * is_call
        yield category, name, rows["start"], end
    naming = KERNEL_NAME_COLUMNS if process.naming.by_marker else ("kernel_id",)
    for rows in read("rocpd_kernel_dispatch", *naming):
        name = process.kernel_names(rows)
        yield np.full(len(name), process.code(KERNELS)), name, rows["start"], rows["end"]
    for rows in read("rocpd_memory_copy", "name_id"):
        name = process.string_codes(rows["name_id"])
        yield np.full(len(name), process.code(COPIES)), name, rows["start"], rows["end"]


def _holds(process: ProcessTrace) -> list[tuple[int, int, int]]:
    """The thread, start and end of each hold that names its thread."""
    columns = process.tables.integers("gputap_pause", "tid", "start", "end", "is_hold")
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [(tid, start, end) for tid, start, end, is_hold in rows if is_hold == 1 and tid != NULL]


def _held_time(rows: dict[str, Ints], holds: Sequence[tuple[int, int, int]]) -> Ints:
    held = np.zeros(len(rows["end"]), np.int64)
    first, last = rows["start"].min(initial=_LATEST), rows["end"].max(initial=NULL)
    for tid, start, end in holds:
        if first <= start and end <= last:
            is_inside = (rows["tid"] == tid) & (rows["start"] <= start) & (end <= rows["end"])
            held[is_inside] += end - start
    return held


def _tally_counters(process: ProcessTrace, tallies: Tallies) -> None:
    counters = Counters(process)
    for chunk in process.tables.chunks(
        "rocpd_kernel_dispatch", dict.fromkeys(KERNEL_NAME_COLUMNS, "int")
    ):
        found = counters.of_events(chunk["event_id"])
        kernel = process.kernel_names(chunk)[found.row]
        group, pairs = distinct_rows(kernel, found.name)
        sums, counts = np.bincount(group, found.value), np.bincount(group)
        for (name, counter), total, count in zip(
            pairs, sums.tolist(), counts.tolist(), strict=True
        ):
            key = process.names[name], process.names[counter]
            tallies.counter_totals[key] += total
            tallies.counter_dispatches[key] += count
