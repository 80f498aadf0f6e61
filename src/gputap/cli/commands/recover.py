"""Finish the databases of a recording whose collector was killed."""

import argparse
from pathlib import Path

from gputap.cli.output import printable, say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR", help="the recording's folder")


def run(arguments: argparse.Namespace) -> int:
    from gputap.capture.collect.finishing import recover

    for path in recover(arguments.directory, say):
        print(printable(str(path)))
    return 0
