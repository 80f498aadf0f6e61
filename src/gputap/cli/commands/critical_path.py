"""Show the chain of work, calls and host code that set the length of the run."""

import argparse

from gputap.cli.output import add_display_options, print_result
from gputap.cli.trace_options import add_scheduler_option, add_trace_options, open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    parser.add_argument(
        "--range", metavar="NAME", help="only within this marker range; step#3 is the third step"
    )
    add_scheduler_option(parser)
    add_display_options(parser)


def run(arguments: argparse.Namespace) -> int:
    path = open_trace(arguments).critical_path(arguments.range, each=arguments.json)
    print_result(path, arguments)
    return 0
