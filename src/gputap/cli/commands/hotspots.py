"""Show the hottest CPU functions, GPU source lines and GPU instructions."""

import argparse

from gputap.cli.output import add_json_option, print_json
from gputap.cli.trace_options import add_trace_options, open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    add_json_option(parser)
    parser.add_argument("--top", type=int, default=10, metavar="N", help="rows in each table")


def run(arguments: argparse.Namespace) -> int:
    from gputap.analysis.hotspots import hotspots
    from gputap.cli.hotspots import print_hotspots

    found = hotspots(open_trace(arguments))
    if arguments.json:
        print_json(found)
    else:
        print_hotspots(found, arguments.top)
    return 0
