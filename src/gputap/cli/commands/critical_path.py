"""Show the chain of work, calls and host code that set the length of the run."""

import argparse

from gputap.cli.output import add_json_option, print_table
from gputap.cli.rows import add_top_option, print_long_json, print_top
from gputap.cli.trace_options import add_trace_options, open_trace
from gputap.model import format_duration


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    parser.add_argument(
        "--range", metavar="NAME", help="only within this marker range; step#3 is the third step"
    )
    add_top_option(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.analysis.critical_path import critical_path

    processes = open_trace(arguments)
    path = critical_path(processes, arguments.range, each=arguments.json)
    if arguments.json:
        print_long_json(path)
        return 0
    if not path.length_ns:
        print("The trace has no call, range or GPU work that takes any time.")
        return 0

    def size(ns: int) -> list[str]:
        return [format_duration(ns), f"{ns / path.length_ns:.1%}"]

    title = "Critical path"
    title += f" of {path.occurrences:,} x {arguments.range}" if arguments.range else ""
    title += f" in pid {path.pid}, the longest of {len(processes):,}" if processes[1:] else ""
    kinds = ([kind.replace("_", " "), *size(ns)] for kind, ns in path.by_kind.items())
    print_table(f"{title}: {format_duration(path.length_ns)}", ["Kind", "Time", "Share"], kinds)
    print_top(
        "By name",
        ["Kind", "Time", "Share", "Steps", "Name"],
        path.parts,
        lambda part: [
            part.kind.replace("_", " "),
            *size(part.total_ns),
            f"{part.steps:,}",
            part.name,
        ],
        arguments.top,
    )
    if path.guessed:
        print(f"Dependencies that the trace does not state, inferred from times: {path.guessed:,}")
    return 0
