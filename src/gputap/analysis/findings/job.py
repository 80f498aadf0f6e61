"""Turns the findings of each process into those of the job."""

from collections.abc import Sequence
from dataclasses import replace

from gputap.analysis.findings import CPU_KINDS, WORTHWHILE_SHARE, Finding, Kind
from gputap.analysis.ranks import Job

_TRANSFER_RATIO = 2


def with_straggler(findings: Sequence[Finding], job: Job, span: tuple[int, int]) -> list[Finding]:
    """The others' time in collectives, and what makes the straggler late, are one fault.

    `span` is the judged time, on the clock of the first rank.
    """
    late = next((rank for rank in job.ranks if rank.rank == job.straggler), None)
    if late is None:
        return list(findings)
    its = [c for c in job.collectives if c.last_rank == late.rank]
    cost = sum(min(c.waiting_ns, span[1] - c.start_ns) for c in its if _is_in(c.start_ns, span))
    if cost < WORTHWHILE_SHARE * (span[1] - span[0]):
        return list(findings)
    causes = [f for f in findings if f.pid == late.pid and _is_cause(f, findings, cost)]
    cause = max(causes, key=lambda finding: finding.cost_ns, default=None)
    if cause:
        where, advice = cause.where, f"On that rank, {cause.title}. {cause.advice}"
    else:
        where = job.cause.where or job.cause.name if job.cause else "before its collectives"
        advice = "Balance the work, or check that rank's machine. `gputap ranks` has the details."
    communication = [f for f in findings if f.kind == Kind.EXPOSED_COMMUNICATION]
    # Only the rank that comes last shows the time of the transfers alone.
    transfers = [finding for finding in communication if finding.pid == late.pid]
    if transfers and transfers[0].cost_ns < _TRANSFER_RATIO * cost:
        share = transfers.pop().cost_ns / (span[1] - span[0])
        advice += (
            f" Its own collectives take {share:.0%} of the time; judge them again once the ranks"
            " arrive together."
        )
    title, kind = f"The other ranks wait for rank {late.rank}", Kind.STRAGGLER.value
    straggler = Finding(title, cost, where, advice, late.pid, kind, late.rank, cost, [late.rank])
    straggler = replace(straggler, follow_up=cause.follow_up if cause else "")
    rest = [f for f in findings if f is not cause and f.kind != Kind.EXPOSED_COMMUNICATION]
    return [straggler, *transfers, *rest]


def _is_in(time: int, span: tuple[int, int]) -> bool:
    return span[0] <= time < span[1]


def _is_cause(finding: Finding, findings: Sequence[Finding], late_ns: int) -> bool:
    """Whether it costs this process enough more than the others to explain its lateness."""
    others = [f.cost_ns for f in findings if f.kind == finding.kind and f.pid != finding.pid]
    return finding.kind in CPU_KINDS and finding.cost_ns - max(others, default=0) >= late_ns / 2
