"""Say how busy each GPU was, why it idled, and what to do first."""

import argparse

from gputap.cli.output import add_json_option, print_json
from gputap.cli.trace_options import add_scheduler_option, add_trace_options, map_trace, open_trace
from gputap.cli.why import print_why


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    add_scheduler_option(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.analysis.why import combine, verdict_of, why

    if arguments.scheduler:
        verdict = combine(map_trace(verdict_of, arguments).results)
    else:
        verdict = why(open_trace(arguments))
    (print_json if arguments.json else print_why)(verdict)
    return 0
