"""Time by class of kernel, operator, module or phase, in all and in a step."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.attribution import PHASES, Attribution, Origins, attribute
from gputap.analysis.attribution.usage import AttributedWork, attributed_work
from gputap.analysis.cost import operator_cost
from gputap.analysis.cost.base import PRODUCT_KINDS
from gputap.analysis.graph.search import sums
from gputap.analysis.peaks import gpu_peaks, peak_flops
from gputap.analysis.tally import Statistic, Tally, moments_by
from gputap.store.columns import distinct_rows, map_rows
from gputap.store.operators import Operator
from gputap.store.reader import ProcessTrace
from gputap.store.steps import find_steps
from gputap.symbols.kernel_classes import copy_class, kernel_class

By: TypeAlias = Literal["class", "operator", "module", "phase"]
GRAPH_NODES = "(graph nodes)"


@dataclass(frozen=True)
class StepStatistic(Statistic):
    per_step_ns: int | None
    """The mean over the steady steps."""


@dataclass(frozen=True)
class OperatorStatistic(StepStatistic):
    """An operator with one set of inputs. `flops` and `bytes` are the least that a call needs."""

    shapes: list[list[Any]] | None
    dtype: str | None
    flops: int | None
    bytes: int | None
    flops_per_second: float | None
    bytes_per_second: float | None
    compute_percent: float | None
    """Of the GPU's peak for its type."""
    memory_percent: float | None


@dataclass
class Breakdown:
    """The sums of one or more processes. `operators` has the operator of each key."""

    tally: Tally = field(default_factory=Tally)
    in_steps: Counter[str] = field(default_factory=Counter)
    operators: dict[str, Operator] = field(default_factory=dict)
    at_peak: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """For `compute` and `memory`, each operator's nanoseconds if it ran at that peak."""
    totals: Counter[str] = field(default_factory=Counter)
    """The count of `steps`, their `length`, and what their `products` would take at the peak.
    Also the time of their `product_kernels`, and of those with `unknown_flops`."""
    is_of_gpu: bool = True

    @staticmethod
    def sum(parts: Sequence["Breakdown"]) -> "Breakdown":
        """CPU times count only where no process has GPU work."""
        whole = Breakdown(is_of_gpu=any(part.is_of_gpu for part in parts))
        for part in (part for part in parts if part.is_of_gpu == whole.is_of_gpu):
            whole.tally.update(part.tally)
            whole.in_steps.update(part.in_steps)
            whole.operators |= part.operators
            whole.totals.update(part.totals)
            for roof, times in part.at_peak.items():
                whole.at_peak[roof].update(times)
        return whole

    @property
    def step_ns(self) -> int | None:
        return self._per_step(self.totals["length"])

    @property
    def model_flops_utilization(self) -> float | None:
        products, length = self.totals["products"], self.totals["length"]
        return products / length if products and length else None

    @property
    def unknown_flops_share(self) -> float | None:
        whole = self.totals["product_kernels"]
        return self.totals["unknown_flops"] / whole if whole else None

    def statistics(self) -> list[StepStatistic]:
        return [
            StepStatistic(**vars(row), per_step_ns=self._per_step(self.in_steps[row.name]))
            for row in self.tally.statistics()
        ]

    def operator_statistics(self) -> list[OperatorStatistic]:
        return list(map(self._with_cost, self.statistics()))

    def _per_step(self, nanoseconds: int) -> int | None:
        return round(nanoseconds / self.totals["steps"]) if self.totals["steps"] else None

    def _with_cost(self, row: StepStatistic) -> OperatorStatistic:
        operator = self.operators.get(row.name, Operator(row.name))
        cost, seconds = operator_cost(operator), row.total_ns / row.calls / 1e9

        def rate(amount: int | None) -> float | None:
            return amount / seconds if amount and seconds else None

        def percent(roof: str) -> float | None:
            time = self.at_peak[roof][row.name]
            return 100 * time / row.total_ns if time and row.total_ns else None

        return OperatorStatistic(
            **vars(replace(row, name=operator.name)),
            shapes=operator.shapes,
            dtype=operator.dtype,
            flops=cost.flops if cost else None,
            bytes=cost.bytes if cost else None,
            flops_per_second=rate(cost.required_flops if cost else None),
            bytes_per_second=rate(cost.bytes if cost else None),
            compute_percent=percent("compute"),
            memory_percent=percent("memory"),
        )


def breakdown_of(process: ProcessTrace, by: By, folds_layers: bool) -> Breakdown:
    """Of its kernels and copies, or with none of them, of its operators' own time on the CPU."""
    reader = _Reader(process, by, folds_layers)
    for work in attributed_work(process):
        reader.add_work(work)
    found = reader.found
    if not found.tally.moments:
        found.is_of_gpu = False
        for calls in attribute(process).operator_calls() if by != "class" else ():
            reader.add(reader.keys(calls), calls.self_ns, calls.start, on_cpu=True)
    if found.tally.moments:
        found.totals.update(steps=len(reader.steps), length=int(reader.steps.duration.sum()))
    return found


class _Reader:
    def __init__(self, process: ProcessTrace, by: By, folds_layers: bool) -> None:
        self.found = Breakdown()
        self.steps = find_steps(process).steady()
        self._process, self._by, self._folds_layers = process, by, folds_layers
        self._attribution: Attribution = attribute(process)
        self._peaks = gpu_peaks(process)

    def add_work(self, work: AttributedWork) -> None:
        process, duration, start = self._process, work.end - work.start, work.start
        if self._by == "class":
            keys = map_rows(self._class_code, work.name, work.is_copy)
        else:
            keys = self.keys(work)
            is_unseen = (work.replay > 0) & (keys == process.code(f"(no {self._by})"))
            keys[is_unseen] = process.code(GRAPH_NODES)
        self._add_peaks(work)
        if self._by == "operator":
            call = work.operator_calls()
            firsts = np.unique(call, return_index=True)[1]
            duration = np.bincount(call, duration).astype(np.int64)
            keys, start = keys[firsts], start[firsts]
        self.add(keys, duration, start, on_cpu=False)

    def add(self, keys: Ints, duration: Ints, start: Ints, on_cpu: bool) -> None:
        names = self._process.names
        for (key,), moments in moments_by(duration, keys):
            self.found.tally.add(names[key], moments)
        is_steady = self.steps.rows_at(start, on_cpu=on_cpu) >= 0
        for key, time in sums(keys[is_steady], duration[is_steady]).items():
            self.found.in_steps[names[key]] += time

    def keys(self, origins: Origins) -> Ints:
        """Codes of the process's names."""
        labels: Iterable[str | None]
        if self._by == "operator":
            codes, labels = origins.operator, map(self._key_of, self._attribution.operators)
        elif self._by == "module":
            codes = origins.module
            labels = self._attribution.module_tree.labels(folded=self._folds_layers)
        else:
            codes, labels = origins.phase, PHASES
        return self._process.codes([label or f"(no {self._by})" for label in labels])[codes]

    def _key_of(self, operator: Operator | None) -> str | None:
        """Calls that differ only in strides or scalars are one row, unless their work differs."""
        if operator is None:
            return None
        cost = operator_cost(operator)
        key = repr((operator.name, operator.shapes, operator.dtype, cost and cost.flops))
        self.found.operators.setdefault(key, operator)
        return key

    def _class_code(self, name: int, is_copy: int) -> int:
        classify = copy_class if is_copy else kernel_class
        return self._process.code(classify(self._process.names[name]))

    def _add_peaks(self, work: AttributedWork) -> None:
        counts = (self.steps.rows_at(work.start, on_cpu=False) >= 0) & (work.is_recomputed == 0)
        group, rows = distinct_rows(work.operator, work.name, work.gpu, counts)
        shares = np.bincount(group, work.call_shares()).tolist()
        times = np.bincount(group, work.end - work.start).astype(np.int64).tolist()
        for (code, name, gpu, is_counted), calls, time in zip(rows, shares, times, strict=True):
            operator, peaks = self._attribution.operators[code], self._peaks.get(gpu)
            cost = operator_cost(operator)
            if is_counted and kernel_class(self._process.names[name]) in PRODUCT_KINDS:
                is_known = bool(cost and cost.is_product)
                self.found.totals.update(product_kernels=time, unknown_flops=time * (not is_known))
            if not (peaks and cost and (key := self._key_of(operator))):
                continue
            flops_per_second = peak_flops(peaks, cost, self._process.names[name])
            compute = _time_at(calls * (cost.required_flops or 0), flops_per_second)
            self.found.at_peak["compute"][key] += compute
            memory = _time_at(calls * (cost.bytes or 0), peaks.bytes_per_second)
            self.found.at_peak["memory"][key] += memory
            self.found.totals["products"] += compute * (is_counted and cost.is_product)


def _time_at(amount: float, rate: float | None) -> int:
    return round(1e9 * amount / rate) if rate else 0
