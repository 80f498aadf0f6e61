"""Show what each stream wait and host synchronisation waited for, and for how long."""

import argparse
from typing import TYPE_CHECKING

from gputap.cli.output import add_json_option
from gputap.cli.rows import add_top_option, print_long_json, print_top
from gputap.cli.trace_options import add_trace_options, open_trace
from gputap.model import format_duration

if TYPE_CHECKING:
    from gputap.analysis.waits import Wait, WaitGroup

_GROUP_HEADERS = ["Waiter", "In", "Waited", "Waits", "Longest", "For", "On", "Evidence"]
_WAIT_HEADERS = ["Id", "Call", "Stream", "Event", "Record", "Blocked", "For", "On", "Evidence"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    parser.add_argument("--each", action="store_true", help="list single waits, not groups")
    add_top_option(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.analysis.waits import waits

    found = waits(open_trace(arguments), each=arguments.json or arguments.each)
    if arguments.json:
        print_long_json(found)
        return 0
    is_many = len({group.pid for group in found.groups}) > 1
    if not found.groups:
        print("The trace has no stream wait and no host synchronisation.")
    elif arguments.each:
        headers = ["Pid"] * is_many + _WAIT_HEADERS
        print_top(
            "Waits", headers, found.waits, lambda w: [w.pid] * is_many + _wait(w), arguments.top
        )
    else:
        headers = ["Pid"] * is_many + _GROUP_HEADERS
        print_top(
            "Waits", headers, found.groups, lambda g: [g.pid] * is_many + _group(g), arguments.top
        )
    if any(group.evidence == "unknown" for group in found.groups):
        print("unknown: the event was not recorded in the trace, or the trace does not name it.")
    return 0


def _group(group: "WaitGroup") -> list[object]:
    times = format_duration(group.blocked_ns), f"{group.count:,}", format_duration(group.longest_ns)
    producer = group.producer, _stream(group.producer_stream)
    return [group.waiter, group.call, *times, *producer, group.evidence]


def _wait(wait: "Wait") -> list[object]:
    link = wait.correlation_id, wait.call, wait.stream, wait.event, wait.record_correlation_id
    producer = (
        (wait.producer.name, _stream(wait.producer.stream)) if wait.producer else (None, None)
    )
    return [*link, format_duration(wait.blocked_ns), *producer, wait.evidence]


def _stream(number: int | None) -> str | None:
    return None if number is None else f"stream {number}"
