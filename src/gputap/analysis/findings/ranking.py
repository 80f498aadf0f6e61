"""Which findings are shown, and in what order."""

from collections.abc import Iterable
from dataclasses import replace

from gputap.analysis.findings import Finding, Kind

_MOST_FINDINGS = 5
# A job can have several of these, each in its own place.
_KINDS_WITH_PLACES = (Kind.HOST, Kind.SLOW_KERNEL, Kind.SMALL_GRID)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """Ranks mostly have the same faults, and the worst case of each stands for all."""
    distinct: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=_urgency, reverse=True):
        key = finding.kind, finding.where if finding.kind in _KINDS_WITH_PLACES else ""
        worst = distinct.setdefault(key, finding)
        distinct[key] = replace(worst, ranks=sorted({*worst.ranks, *finding.ranks}))
    return list(distinct.values())[:_MOST_FINDINGS]


def _urgency(finding: Finding) -> tuple[bool, int, int]:
    """Growing memory costs no time until it ends the job."""
    gain = finding.cost_ns // 2 if finding.gain_ns is None else finding.gain_ns
    return finding.kind == Kind.MEMORY_GROWTH, gain, finding.cost_ns
