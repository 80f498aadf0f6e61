"""Join traces into one rocpd database."""

import argparse

from gputap.cli.output import say
from gputap.cli.rocpd_options import add_output_options, output_prefix
from gputap.cli.trace_options import add_trace_options, open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    add_output_options(parser, "merged")


def run(arguments: argparse.Namespace) -> int:
    from gputap.export.files import staged
    from gputap.store.merge import merge
    from gputap.store.reader import input_files

    prefix = output_prefix(arguments)
    name = prefix.name.removesuffix(".db") + ".db"
    processes = open_trace(arguments)
    with staged(prefix.parent, input_files(processes)) as stage:
        merge(processes, stage / name)
    say(f"wrote {prefix.with_name(name)}")
    return 0
