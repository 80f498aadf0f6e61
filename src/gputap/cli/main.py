"""Parses the command line, runs one command, and turns failures into an exit status."""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NoReturn, Protocol, cast

from gputap.cli import commands, process
from gputap.cli.output import printable, say
from gputap.errors import GputapError, UsageError


class Command(Protocol):
    """A module of `commands`. Its docstring is its help, and starts on its first line.

    It imports heavy modules inside `run`, so that its `--help` stays quick.
    """

    def configure(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, arguments: argparse.Namespace) -> int: ...


_EXAMPLES = """to begin:
  gputap run -d out -- python train.py    record a program, or
  gputap attach PID -d out --duration 5s  one that is already running
  gputap why out                          say why it is slow
  gputap view out                         open its timeline"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from gputap._native import version

        print(f"gputap {version()}")
        parser.exit()


def build_parser(only: Collection[str] | None = None) -> argparse.ArgumentParser:
    """Commands that are not in `only` are listed but not imported, which takes most of the time."""
    parser = _Parser(
        prog="gputap",
        description="Records a GPU program, and says why it is slow or stuck.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    _add_verbose_option(parser, default=False)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for path in sorted(Path(commands.__file__).parent.glob("[a-z]*.py")):
        name = path.stem.replace("_", "-")
        first_line = path.read_text("utf-8").partition("\n")[0].strip('"')
        subparser = subparsers.add_parser(name, help=first_line, allow_abbrev=False)
        if only is None or name in only:
            command = cast(Command, importlib.import_module(f"{commands.__name__}.{path.stem}"))
            subparser.description = command.__doc__
            subparser.set_defaults(handler=command.run)
            command.configure(subparser)
            _add_verbose_option(subparser, default=argparse.SUPPRESS)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        process.prepare()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name from a trace may hold characters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        words = sys.argv[1:] if argv is None else argv
        arguments = build_parser(only=words[:2]).parse_args(words)
        status = _run(arguments, words)
        sys.stdout.flush()
    except BrokenPipeError:
        # Else Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (GputapError, OSError) as error:
        say(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        say("out of memory; select less with --start, --end or --rank, or raise the limit")
        return 1
    except process.Terminated as stop:
        return 128 + stop.number
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def _run(arguments: argparse.Namespace, words: Sequence[str]) -> int:
    from gputap import progress
    from gputap.cli import log

    with (
        log.warnings_as_messages(),
        log.verbose(words) if arguments.verbose else nullcontext(),
        progress.shown(not vars(arguments).get("quiet")),
    ):
        status: int = arguments.handler(arguments)
    return status


def _add_verbose_option(parser: argparse.ArgumentParser, default: object) -> None:
    parser.add_argument(
        "--verbose",
        action="store_true",
        default=default,
        help="log each step to standard error, for a bug report",
    )
