"""Finish the databases of a recording whose collector was killed."""

import argparse

import gputap
from gputap.cli.output import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="the recording's folder")


def run(arguments: argparse.Namespace) -> int:
    for path in gputap.recover(arguments.directory):
        print(printable(str(path)))
    return 0
