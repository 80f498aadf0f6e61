"""Chains of kernels that each pass over the same memory, and could be one."""

import re

import numpy as np

from gputap.analysis.findings import Kind
from gputap.analysis.findings.context import Context
from gputap.analysis.findings.cpu_time import largest
from gputap.analysis.findings.work.rule import NOT_ITS, Rule, Shares, Sites, Text, Window
from gputap.analysis.graph.search import Mask
from gputap.analysis.graph.spans import Spans
from gputap.store.columns import pick

_STEP_RANGE = re.compile(r"Optimizer\.step#(\w+)\.step")
_HAVE_FUSED = ("Adam", "AdamW", "SGD")
# Adam passes over a parameter's size 20 times, and 7 when fused, at a slightly lower rate.
_ADAM_REMAINS, _OTHER_REMAINS = 0.42, 0.6
# A fused step still walks its parameters in Python.
_LAUNCHES_REMAIN = 0.2
_POINTWISE = ("elementwise", "cast")
_OF_ONE_OPERATION = re.compile(r"elementwise_kernel|^cupy_")
_LEAST_TENSORS = 3


class UnfusedOptimizer(Rule):
    kind = Kind.UNFUSED_OPTIMIZER

    def __init__(self) -> None:
        self._name = ""

    def remaining(self, window: Window) -> Shares:
        is_step = self._in_step_range(window)
        if not is_step.any():
            is_step = _adam_by_names(window)
        is_pointwise = window.having(lambda site: site.kernel_class in _POINTWISE)
        is_fused = window.having(lambda site: site.kernel_class in ("optimizer", "compiled"))
        if window.duration[is_step & is_fused].sum() > window.duration[is_step].sum() / 2:
            is_step[:] = False
        remains = _ADAM_REMAINS if "Adam" in (self._name or "Adam") else _OTHER_REMAINS
        return np.where(is_step & is_pointwise, remains, NOT_ITS)

    def remaining_launches(self, window: Window, remaining: Shares) -> Shares:
        return window.each(lambda site: 1 if "multi_tensor" in site.name else _LAUNCHES_REMAIN)

    def describe(self, sites: Sites, context: Context) -> Text:
        is_foreach = "multi_tensor" in largest(sites.by(lambda site: site.name))
        manner = "one operation at a time" if is_foreach else "tensor by tensor"
        advice = "Pass fused=True to the optimizer."
        if self._name and self._name not in _HAVE_FUSED:
            advice = "Wrap its step in torch.compile, or use a fused optimizer."
        return Text(
            f"The optimizer {self._name or '(Adam or AdamW)'} is not fused",
            f"It runs {manner}, and each kernel passes over memory again.",
            advice,
        )

    def _in_step_range(self, window: Window) -> Mask:
        graph, names = window.graph, window.graph.process.names
        codes = np.unique(graph.ranges.name).tolist()
        steps = {code: match[1] for code in codes if (match := _STEP_RANGE.fullmatch(names[code]))}
        self._name = next(iter(steps.values()), self._name)
        ranges = Spans.of(graph.ranges.take(np.isin(graph.ranges.name, list(steps))))
        is_inside = ranges.contains(pick(graph.calls.start, graph.work.call, 0))
        return is_inside & (graph.work.call >= 0) & window.having(lambda s: s.phase != "data")


class Elementwise(Rule):
    kind = Kind.ELEMENTWISE
    least_share = 0.1

    def remaining(self, window: Window) -> Shares:
        """Fused, a chain takes about as long as its longest kernel."""
        is_pointwise = window.is_free & window.having(
            lambda site: site.kernel_class in _POINTWISE and _OF_ONE_OPERATION.search(site.name)
        )
        run, duration = window.runs(is_pointwise), window.graph.work.duration
        longest = np.zeros(run.max() + 1)
        np.maximum.at(longest, run, duration)
        return np.where(is_pointwise, (longest / np.bincount(run, duration + 1))[run], NOT_ITS)

    def describe(self, sites: Sites, context: Context) -> Text:
        casts = sites.by(lambda site: site.kernel_class)["cast"] / sites.total()
        evidence = "They run in chains, and each reads and writes whole tensors."
        if casts >= 0.1:
            evidence += f" Casts and copies are {casts:.0%} of that time."
        advice = "Fuse each chain into one kernel."
        if largest(sites.by(lambda site: site.name)).startswith("cupy_"):
            advice = "Fuse each chain with cupy.fuse, or write it as one ElementwiseKernel."
        elif context.is_pytorch:
            advice = "Let torch.compile fuse them, or use fused norms and activations."
        return Text("Elementwise kernels are not fused", evidence, advice)


def _adam_by_names(window: Window) -> Mask:
    """Adam's update of a tensor has a lerp as its first or second kernel, and ends in addcdiv."""
    run = window.runs(window.having(lambda site: site.kernel_class in _POINTWISE))
    begins = window.having(lambda site: "lerp" in site.name)
    ends = window.having(lambda site: "addcdiv" in site.name)
    rows = np.arange(len(run))
    first, last = np.full(len(run), len(run)), np.full(len(run), -1)
    np.minimum.at(first, run[begins], rows[begins])
    np.maximum.at(last, run[ends], rows[ends])
    is_long = np.bincount(run, ends)[run] >= _LEAST_TENSORS
    is_update: Mask = is_long & (rows >= first[run] - 1) & (rows <= last[run])
    return is_update
