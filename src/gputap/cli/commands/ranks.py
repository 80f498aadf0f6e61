"""Compare the ranks of a job: their clocks, their waits in collectives, and the straggler."""

import argparse

from gputap.cli.output import add_display_options, print_result, say
from gputap.cli.trace_options import add_scheduler_option, add_trace_options, open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    add_scheduler_option(parser, default="processes")
    add_display_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.render.ranks import as_ranges

    job = open_trace(arguments).ranks()
    if job.missing:
        say(f"missing ranks: {as_ranges(job.missing)}")
    print_result(job, arguments)
    return 0
