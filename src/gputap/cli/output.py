"""How commands print: answers to standard output, our own messages to standard error."""

import argparse
import sys
from typing import TYPE_CHECKING, TextIO

from gputap.render import TOP
from gputap.render.text import printable as printable

if TYPE_CHECKING:
    from gputap.result import Result


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_display_options(parser: argparse.ArgumentParser, top: int | None = TOP) -> None:
    """For a command that ends in `print_result`. With `top=None`, it sees whether N was given."""
    add_json_option(parser)
    parser.add_argument(
        "--top",
        type=_count,
        default=top,
        metavar="N",
        help=f"rows in a table; 0 is all (default: {top or TOP})",
    )
    parser.add_argument(
        "--full-names", action="store_true", help="show kernels' whole names, and cut nothing"
    )


def print_result(
    result: "Result", arguments: argparse.Namespace, file: TextIO | None = None, **options: object
) -> None:
    """`options` are for the result's renderer."""
    if arguments.json:
        print(result.to_json(), file=file)
        return
    for name in ("top", "full_names"):
        if (value := vars(arguments).get(name)) is not None:
            options[name] = value
    if vars(arguments).get("spelling") == "mangled":
        options["full_names"] = True
    result.show(file, **options)


def print_json(answer: object) -> None:
    from gputap.render.json import encode

    print(encode(answer))


def say(message: str) -> None:
    print(f"gputap: {printable(message)}", file=sys.stderr)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)
