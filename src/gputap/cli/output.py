"""How commands print: answers to standard output, our own messages to standard error."""

import argparse
import dataclasses
import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NUMERIC_CELL = re.compile(r"[-+]?[\d,.]+ ?(%|x|[num]?s|[KMGT]?i?B)?|-?")
_WIDTH_WHEN_PIPED = 160


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def say(message: str) -> None:
    print(f"gputap: {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    """Escapes control characters, so that a name from a trace cannot drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def print_json(answer: Any) -> None:
    """Prints a dataclass or a dict, either of which may hold dataclasses."""
    print(json.dumps(answer, default=dataclasses.asdict, indent=2))


def print_table(
    title: str,
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    file: TextIO | None = None,
) -> None:
    """Prints rows as plain text. Numbers align right and stay whole; long text is cut to fit."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    console = Console(file=file)
    if not console.is_terminal:
        console.width = _WIDTH_WHEN_PIPED
    columns = list(zip(headers, *cells, strict=True))
    numeric = [all(map(_NUMERIC_CELL.fullmatch, column[1:])) for column in columns]
    widths = [max(map(len, column)) for column in columns]
    texts = [index for index, is_numeric in enumerate(numeric) if not is_numeric]
    # Take from the widest text first, so that short columns stay readable.
    limit = console.width
    room = console.width - 3 * len(columns) - sum(widths) + sum(widths[i] for i in texts)
    while limit > 8 and sum(min(widths[i], limit) for i in texts) > room:
        limit -= 1

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header, is_numeric in zip(headers, numeric, strict=True):
        if is_numeric:
            table.add_column(Text(header), justify="right", no_wrap=True)
        else:
            table.add_column(Text(header), no_wrap=True, max_width=limit)
    for row in cells:
        table.add_row(*(Text(cell[: limit + 1]) for cell in row))
    console.print(Text(printable(title), style="bold"), table, "", sep="\n")
