"""Compare the ranks of a job: their clocks, their waits in collectives, and the straggler."""

import argparse
import itertools
from typing import TYPE_CHECKING

from gputap.cli.output import add_json_option, printable, say
from gputap.cli.rows import add_top_option, print_long_json, print_top
from gputap.cli.trace_options import add_scheduler_option, add_trace_options, map_trace
from gputap.model import format_duration

if TYPE_CHECKING:
    from gputap.analysis.ranks import Job, Rank

_HEADERS = ["Rank", "Host", "Late", "Waiting", "Transfer", "Matched", "Clock offset", "Within"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    add_scheduler_option(parser)
    add_top_option(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.analysis.ranks import compare
    from gputap.analysis.ranks.digest import digest

    mapped = map_trace(digest, arguments)
    job = compare(mapped.results, mapped.damaged, arguments.rank)
    if job.missing:
        say(f"missing ranks: {_runs(job.missing)}")
    if arguments.json:
        print_long_json(job)
        return 0
    latest_first = sorted(job.ranks, key=lambda rank: -rank.late_ns)
    print_top("Ranks, latest first", _HEADERS, latest_first, _row, arguments.top)
    for line in [_verdict(job), *(f"Note: {text}." for text in job.ambiguous + job.notes)]:
        print(printable(line))
    return 0


def _row(rank: "Rank") -> list[object]:
    times = [rank.late_ns, rank.waiting_ns, rank.transfer_ns] if rank.matched else [None] * 3
    cells = [*times, rank.clock_offset_ns, rank.clock_error_ns]
    *shown, offset, error = (None if ns is None else format_duration(ns) for ns in cells)
    matched = f"{rank.matched:,} of {rank.collectives:,}"
    return [rank.rank, rank.host or None, *shown, matched, offset, error]


def _verdict(job: "Job") -> str:
    if not job.collectives:
        return "No straggler can be named: no NCCL or RCCL collective was matched across ranks."
    if job.straggler is None:
        return "There is no straggler: no rank is clearly later than the others."
    late = next(rank.late_ns for rank in job.ranks if rank.rank == job.straggler)
    text = f"Rank {job.straggler} is the straggler: {format_duration(late)} late in all."
    if not job.cause:
        return f"{text} No one cause stands out; see `gputap why --rank {job.straggler}`."
    extra = format_duration(job.cause.extra_ns)
    return (
        f"{text} It spent {extra} more than a usual rank in the {job.cause.kind} {job.cause.name}."
    )


def _runs(numbers: list[int]) -> str:
    runs = (list(run) for _, run in itertools.groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    return ",".join("-".join(dict.fromkeys([str(run[0][1]), str(run[-1][1])])) for run in runs)
