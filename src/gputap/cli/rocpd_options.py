"""The options that `convert`, `summary`, `query` and `merge` share with AMD's `rocpd`."""

import argparse
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from gputap.cli.output import say
from gputap.errors import UsageError

if TYPE_CHECKING:
    from gputap import Trace

_DEFAULT_FOLDER = "rocpd-output-data"


def add_output_options(parser: argparse.ArgumentParser, name: str = "out") -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "-d",
        "--output-path",
        "--output-directory",
        metavar="DIR",
        help=f"default: $ROCPD_OUTPUT_PATH or {_DEFAULT_FOLDER}",
    )
    group.add_argument(
        "-o", "--output-file", metavar="NAME", help=f"default: $ROCPD_OUTPUT_NAME or {name}"
    )
    parser.set_defaults(default_name=name)
    # We read any number of files without merging them first.
    ignore(parser, "--automerge-limit")


def output_prefix(arguments: argparse.Namespace) -> Path:
    """DIR/NAME. A NAME that is a path of its own needs no default folder."""
    name = arguments.output_file or os.environ.get("ROCPD_OUTPUT_NAME") or arguments.default_name
    if Path(name).name in ("", "..") or name.endswith("/"):
        raise UsageError(f"-o takes a name, and {name!r} is a folder; name a folder with -d")
    folder = arguments.output_path or os.environ.get("ROCPD_OUTPUT_PATH")
    return Path(folder or ("" if "/" in name else _DEFAULT_FOLDER), name)


@contextmanager
def answer_file(arguments: argparse.Namespace, trace: "Trace", ending: str) -> Iterator[TextIO]:
    """Standard output, unless -d or -o was given."""
    if not (arguments.output_path or arguments.output_file):
        yield sys.stdout
        return
    from gputap.render.files import text_file

    prefix = output_prefix(arguments)
    has_ending = prefix.suffix == Path("_" + ending).suffix
    name = prefix.name if has_ending else prefix.name + ending
    with text_file(prefix.with_name(name), trace.files) as file:
        yield file
    say(f"wrote {prefix.with_name(name)}")


def add_format_option(
    parser: argparse.ArgumentParser,
    formats: Sequence[str],
    lacking: Mapping[str, str],
    default: str = "",
) -> None:
    """`lacking` says what to use in place of other formats. The usual default is the first."""

    class Formats(argparse.Action):
        def __call__(self, _: Any, arguments: Any, values: Any, *__: Any) -> None:
            chosen = list(arguments.formats or [])
            for number, value in enumerate(values):
                words = value.lower().split(",")
                if unknown := [word for word in words if word not in formats]:
                    # In `-f csv a.db`, argparse gives us the trace too.
                    if number and unknown[0] not in lacking and _may_be_a_trace(value):
                        arguments.input = [*arguments.input, *values[number:]]
                        break
                    advice = lacking.get(unknown[0], f"choose from {', '.join(formats)}")
                    raise UsageError(f"this command has no format {unknown[0]!r}; {advice}")
                chosen += words
            arguments.formats = list(dict.fromkeys(chosen))

    parser.add_argument(
        "-f",
        "--format",
        "--output-format",
        dest="formats",
        nargs="+",
        action=Formats,
        metavar="FORMAT",
        help=f"one or more of {', '.join(formats)} (default: {default or formats[0]})",
    )


def ignore(parser: argparse.ArgumentParser, *flags: str) -> None:
    """Accepts flags that tune what we have no need of."""
    for flag in flags:
        parser.add_argument(flag, help=argparse.SUPPRESS)


def refuse(parser: argparse.ArgumentParser, flags: Sequence[str], advice: str) -> None:
    class Refuse(argparse.Action):
        def __call__(self, _: Any, __: Any, ___: Any, flag: str | None = None) -> None:
            raise UsageError(f"gputap has no {flag}; {advice}")

    parser.add_argument(*flags, action=Refuse, nargs="*", help=argparse.SUPPRESS)


def _may_be_a_trace(value: str) -> bool:
    return not value.isalnum() or Path(value).exists()
