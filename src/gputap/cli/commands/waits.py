"""Show what each stream wait and host synchronization waited for, and for how long."""

import argparse

from gputap.cli.output import add_display_options, print_result
from gputap.cli.trace_options import add_scheduler_option, add_trace_options, open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    parser.add_argument("--each", action="store_true", help="list single waits, not groups")
    add_scheduler_option(parser)
    add_display_options(parser)


def run(arguments: argparse.Namespace) -> int:
    found = open_trace(arguments).waits(each=arguments.json or arguments.each)
    print_result(found, arguments, each=arguments.each)
    return 0
