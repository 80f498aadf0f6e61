"""Write one HTML page with every analysis. It works offline, and can be mailed."""

import argparse
from pathlib import Path

from gputap.cli.output import say
from gputap.cli.trace_options import add_naming_options, add_trace_options, open_trace
from gputap.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    parser.add_argument(
        "-o",
        "--output-file",
        type=Path,
        default=Path("report.html"),
        metavar="FILE",
        help="default: report.html",
    )
    parser.add_argument(
        "--whole",
        action="store_true",
        help="analyse all the dependencies of a large trace, at about 800 bytes an event",
    )
    add_naming_options(parser)


def run(arguments: argparse.Namespace) -> int:
    path = arguments.output_file
    if path.is_dir():
        raise UsageError(f"-o takes a file, and {path} is a folder")
    open_trace(arguments).report(path, whole=arguments.whole)
    say(f"wrote {path}")
    return 0
