"""Write a trace in another format."""

import argparse
from pathlib import Path

from gputap.cli.output import say
from gputap.cli.trace_options import add_trace_options, open_trace


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    parser.add_argument("-f", "--output-format", choices=["pftrace"], default="pftrace")
    parser.add_argument("-d", "--output-path", type=Path, default=Path(), metavar="DIR")
    parser.add_argument("-o", "--output-file", default="out", metavar="NAME")
    parser.add_argument("--annotate-args", action="store_true", help="(the default)")


def run(arguments: argparse.Namespace) -> int:
    from gputap.export.perfetto import write_perfetto

    path = arguments.output_path / f"{arguments.output_file}_results.pftrace"
    write_perfetto(open_trace(arguments), path)
    say(f"wrote {path}")
    return 0
