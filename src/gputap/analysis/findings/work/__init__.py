"""Findings that know what a model's kernels do. Each is one fault, however many kernels it has.

A rule says how much of each kernel's time would remain after its fix, and a replay gives the gain.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from gputap.analysis.findings import WORTHWHILE_SHARE, Finding
from gputap.analysis.findings.context import Context
from gputap.analysis.findings.work.attention import SlowAttention
from gputap.analysis.findings.work.copies import LayoutTransposes, PageableCopies
from gputap.analysis.findings.work.fusion import Elementwise, UnfusedOptimizer
from gputap.analysis.findings.work.products import Fp32Gemm, UnalignedGemm
from gputap.analysis.findings.work.rule import Rule, Sites, Window
from gputap.analysis.graph.timing import Timing
from gputap.analysis.speedups import Replayer

# Work belongs to the first rule that takes it.
_RULES = (
    *(PageableCopies, UnfusedOptimizer, SlowAttention),
    *(UnalignedGemm, Fp32Gemm, LayoutTransposes, Elementwise),
)
# A fault that the CPU's lateness hides is told only if it is this large.
_HIDDEN_SHARE = 0.25
_HIDDEN = " The GPU also waits for the CPU, so part of the gain comes only once that is fixed."


class WorkTally:
    def __init__(self) -> None:
        self.classes: Counter[str] = Counter()
        """GPU time by class of kernel."""
        self._rules: dict[Rule, Sites] = {make(): Sites() for make in _RULES}
        self._saved: Counter[Rule] = Counter()
        self._gain: Counter[Rule] = Counter()

    def add(self, timing: Timing) -> None:
        if len(timing.graph.work) == 0:
            return
        window, replayer = Window(timing.graph), Replayer(timing)
        for site, time in window.times(window.is_free).items():
            self.classes[site.kernel_class] += time
        for rule, sites in self._rules.items():
            remaining = np.where(window.is_free, rule.remaining(window), np.nan)
            is_its = ~np.isnan(remaining)
            if not is_its.any():
                continue
            window.is_free &= ~is_its
            sites.update(window.times(is_its))
            remaining[~is_its] = 1
            self._saved[rule] += round(np.sum(window.duration * (1 - remaining)))
            launches = np.where(is_its, rule.remaining_launches(window, remaining), 1)
            self._gain[rule] += replayer.gain_of_remaining(remaining, launches)

    def findings(self, context: Context) -> Iterator[Finding]:
        for rule, sites in self._rules.items():
            saved, gain = self._saved[rule], max(self._gain[rule], 0)
            least = max(rule.least_share, WORTHWHILE_SHARE) * context.length_ns
            is_large = saved >= max(least, _HIDDEN_SHARE * self.classes.total())
            if not sites or (gain < least and not is_large):
                continue
            text = rule.describe(sites, context)
            advice = text.advice + _HIDDEN * (gain < saved / 2)
            for site, time in sites.items():
                context.explained[site.name] += time
            context.kinds.add(rule.kind)
            cost = max(sites.total(), gain)
            yield context.finding(
                rule.kind, text.title, cost, text.where or sites.where, advice, gain, text.evidence
            )
