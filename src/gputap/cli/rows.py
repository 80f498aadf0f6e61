"""Shows long answers: the first rows as a table, or all as JSON."""

import argparse
import json
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from gputap.cli.output import print_table

Item = TypeVar("Item")


def add_top_option(parser: argparse.ArgumentParser, default: int = 20) -> None:
    parser.add_argument(
        "--top",
        type=_count,
        default=default,
        metavar="N",
        help=f"rows in a table (default: {default}; 0 is all)",
    )


def print_top(
    title: str,
    headers: Sequence[str],
    items: Sequence[Item],
    row: Callable[[Item], Sequence[object]],
    top: int,
) -> None:
    shown = items[: top or None]
    if len(shown) < len(items):
        title += f" (first {len(shown):,} of {len(items):,}; --top 0 shows all)"
    print_table(title, headers, map(row, shown))


def print_long_json(answer: object) -> None:
    """As `print_json`, which takes a minute for a million dataclasses."""
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(answer)).decode()
    if not text.isascii():
        text = re.sub(r"[^\0-~]+", lambda wide: json.dumps(wide[0])[1:-1], text)
    print(text)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)
