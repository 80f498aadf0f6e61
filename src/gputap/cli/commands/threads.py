"""List each thread with its ids, name, parent, life and CPU time."""

import argparse
from typing import TYPE_CHECKING

from gputap.cli.output import add_json_option
from gputap.cli.rows import add_top_option, print_long_json, print_top
from gputap.cli.trace_options import add_trace_options, open_trace
from gputap.model import format_duration

if TYPE_CHECKING:
    from gputap.analysis.threads import ThreadInfo

_HEADERS = ["Internal", "Sequent", "System", "pthread", "Name", "Parent", "Start", "Lived", "CPU"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    add_top_option(parser, default=100)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.analysis.threads import threads

    found = threads(open_trace(arguments))
    if arguments.json:
        print_long_json(found)
        return 0
    if not found.threads:
        print("The trace names no thread.")
        return 0
    starts: dict[tuple[str, int], int] = {}
    for thread in found:
        if thread.start_ns is not None:
            starts.setdefault((thread.host, thread.pid), thread.start_ns)
    is_many = len({(thread.host, thread.pid) for thread in found}) > 1

    def row(thread: "ThreadInfo") -> list[object]:
        owner = [thread.pid] * is_many
        return [*owner, *_cells(thread, starts.get((thread.host, thread.pid), 0)), _remark(thread)]

    print_top("Threads", ["Pid"] * is_many + [*_HEADERS, ""], found.threads, row, arguments.top)
    if (cost := found.overhead).tool_threads:
        print(
            f"Overhead: the profiler's {cost.tool_threads:,} threads used"
            f" {format_duration(cost.tool_cpu_ns)} of CPU, beside the program's"
            f" {format_duration(cost.program_cpu_ns)}."
        )
    return 0


def _cells(thread: "ThreadInfo", origin: int) -> list[object]:
    start, end = thread.start_ns, thread.end_ns
    ids = thread.internal_id, thread.sequent_id, thread.system_tid
    times = (
        None if start is None else start - origin,
        None if start is None or end is None else end - start,
        thread.cpu_ns,
    )
    handle = thread.pthread and hex(thread.pthread)
    shown = (None if time is None else format_duration(time) for time in times)
    return [*ids, handle, thread.name, thread.parent_internal_id, *shown]


def _remark(thread: "ThreadInfo") -> str:
    remarks = ("profiler", thread.is_tool), ("older than the attach", thread.predates_recording)
    return ", ".join(text for text, applies in remarks if applies)
