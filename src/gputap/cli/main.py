"""Parses the command line, runs one command, and turns failures into an exit status."""

import argparse
import importlib
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from typing import Protocol, cast

from gputap.cli import commands
from gputap.errors import GputapError, UsageError


class Command(Protocol):
    """A module of `commands`. Its docstring is its help.

    It imports heavy modules inside `run`, so that `gputap --help` stays quick.
    """

    def configure(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, arguments: argparse.Namespace) -> int: ...


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gputap",
        description="Records a GPU program, and says why it is slow or stuck.",
        allow_abbrev=False,
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        command = cast(Command, importlib.import_module(f"{commands.__name__}.{module.name}"))
        description = command.__doc__ or ""
        subparser = subparsers.add_parser(
            module.name.replace("_", "-"),
            help=description.partition("\n")[0],
            description=description,
            allow_abbrev=False,
        )
        command.configure(subparser)
        subparser.set_defaults(handler=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name from a trace may hold characters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = build_parser().parse_args(argv)
        status: int = arguments.handler(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Else Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (GputapError, OSError) as error:
        print(f"gputap: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status
