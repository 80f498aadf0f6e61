"""Tables of answers as CSV, Markdown or HTML. What is in a cell stays text in each."""

import html
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TextIO

from gputap.export.csv.cells import Cell, as_text, print_csv
from gputap.render.text import printable

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~!$]|(?<![^\W_])_|_(?![^\W_])")
_PAGE_START = """<!doctype html>
<meta charset="utf-8">
<meta name="color-scheme" content="light dark">
<title>gputap</title>
<style>
body { font: 14px system-ui, sans-serif } table { border-collapse: collapse }
td, th { padding: 2px 8px; border: 1px solid #8884; text-align: left; overflow-wrap: anywhere }
.number { text-align: right; white-space: nowrap }
</style>
"""


@dataclass(frozen=True)
class Sheet:
    title: str
    columns: Sequence[str]
    rows: Iterable[Sequence[Cell]]


def print_sheets(sheets: Iterable[Sheet], kind: str, file: TextIO) -> None:
    """`kind` is csv, md or html."""
    if kind == "html":
        file.write(_PAGE_START)
    for number, sheet in enumerate(sheets):
        file.write("\n" if number else "")
        {"csv": _csv, "md": _markdown, "html": _html}[kind](sheet, file)


def _csv(sheet: Sheet, file: TextIO) -> None:
    rows = chain([sheet.columns], sheet.rows)

    def text(cell: str) -> str | None:
        # Files keep names as they are. Standard output may reach a terminal, even through a pipe.
        return as_text(printable(cell, keeps_lines=True) if file is sys.stdout else cell)

    print_csv(file, ([text(c) if isinstance(c, str) else c for c in row] for row in rows))


def _markdown(sheet: Sheet, file: TextIO) -> None:
    def escaped(cell: Cell) -> str:
        return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", _visible(cell))

    if sheet.title:
        file.write(f"### {escaped(sheet.title)}\n\n")
    for row in chain([sheet.columns, ["---"] * len(sheet.columns)], sheet.rows):
        file.write(f"| {' | '.join(map(escaped, row))} |\n")


def _html(sheet: Sheet, file: TextIO) -> None:
    def element(tag: str, cell: Cell) -> str:
        style = ' class="number"' if isinstance(cell, int | float) else ""
        return f"<{tag}{style}>{html.escape(_visible(cell))}</{tag}>"

    file.write(f"{element('h3', sheet.title) if sheet.title else ''}<table>\n")
    file.write(f"<tr>{''.join(element('th', name) for name in sheet.columns)}</tr>\n")
    for row in sheet.rows:
        file.write(f"<tr>{''.join(element('td', cell) for cell in row)}</tr>\n")
    file.write("</table>\n")


def _visible(cell: Cell) -> str:
    return "" if cell is None else printable(str(cell))
