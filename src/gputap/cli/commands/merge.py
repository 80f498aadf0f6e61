"""Join traces into one rocpd database."""

import argparse

from gputap.cli.output import say
from gputap.cli.rocpd_options import add_output_options, output_prefix
from gputap.cli.trace_options import add_trace_options, open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    add_output_options(parser, "merged")


def run(arguments: argparse.Namespace) -> int:
    prefix = output_prefix(arguments)
    path = prefix.with_name(prefix.name.removesuffix(".db") + ".db")
    open_trace(arguments).merge(path)
    say(f"wrote {path}")
    return 0
