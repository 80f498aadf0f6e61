"""Show the time spent in each kernel, call, copy and marker range."""

import argparse

from gputap.cli.output import add_json_option, print_json
from gputap.cli.summary import print_summary
from gputap.cli.trace_options import add_trace_options, open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.analysis.summary import summarize

    summary = summarize(open_trace(arguments))
    if arguments.json:
        print_json(summary)
    else:
        print_summary(summary)
    return 0
