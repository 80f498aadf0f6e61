"""How commands print: answers to standard output, our own messages to standard error."""

import argparse
import dataclasses
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NUMERIC_CELL = re.compile(r"[-+]?[\d,.]+ ?(%|x|[num]?s|[KMGT]?i?B)?|-?")
_WIDTH_WHEN_PIPED = 160
_NARROWEST_TEXT = 16
_GAP = "  "


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def say(message: str) -> None:
    print(f"gputap: {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    """Escapes control characters, so that a name from a trace cannot drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def print_json(answer: Any, file: TextIO | None = None) -> None:
    """Prints a dataclass or a dict, either of which may hold dataclasses."""
    print(json.dumps(answer, default=dataclasses.asdict, indent=2), file=file)


def print_table(
    title: str,
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    file: TextIO | None = None,
    *,
    is_cut: bool = True,
) -> None:
    """Prints rows as plain text. Numbers align right and stay whole; long text is cut to fit.

    rich's tables take a millisecond a row, which is more than the analysis behind most of ours.
    """
    file = file or sys.stdout
    cells = [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    columns = list(zip(map(printable, headers), *cells, strict=True))
    numeric = [all(map(_NUMERIC_CELL.fullmatch, column[1:])) for column in columns]
    widths = [max(map(_width, column)) for column in columns]
    if is_cut:
        room = shutil.get_terminal_size().columns if file.isatty() else _WIDTH_WHEN_PIPED
        widths = _narrowed(widths, numeric, room - len(_GAP) * (len(columns) - 1))
    header, *lines = [
        _GAP.join(map(_fitted, row, widths, numeric)).rstrip() for row in zip(*columns, strict=True)
    ] or [""]
    rule = "-" * (sum(widths) + len(_GAP) * (len(widths) - 1))
    is_styled = file.isatty() and not os.environ.get("NO_COLOR")
    title = f"\x1b[1m{printable(title)}\x1b[0m" if is_styled else printable(title)
    print("\n".join([title, header, rule, *lines, ""]), file=file)


def _narrowed(widths: list[int], numeric: list[bool], room: int) -> list[int]:
    """Takes from the widest text first, so that short columns stay readable."""
    for limit in range(max(room, _NARROWEST_TEXT), _NARROWEST_TEXT - 1, -1):
        cut = [w if is_kept else min(w, limit) for w, is_kept in zip(widths, numeric, strict=True)]
        if sum(cut) <= room:
            break
    return cut


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _fitted(text: str, width: int, aligns_right: bool) -> str:
    if _width(text) > width:
        text = text[: width - 1]
        while _width(text) >= width:
            text = text[:-1]
        text += "…"
    padding = " " * (width - _width(text))
    return padding + text if aligns_right else text + padding
