"""CSV as AMD's tools write it: text in quotes, numbers bare."""

import csv
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TextIO

Cell = int | float | str | None


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bool:
    """Returns False, and writes no file, if there are no rows."""
    rows = iter(rows)
    first = next(rows, None)
    if first is None:
        return False
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        print_csv(file, chain([columns, first], rows))
    return True


def print_csv(file: TextIO, rows: Iterable[Sequence[Cell]]) -> None:
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)


def as_text(text: str | None) -> str | None:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    if not text:
        return text
    text = text.replace("\0", "\\x00")
    is_formula = text[0] in "\t\r" or text.lstrip().startswith(("=", "+", "-", "@"))
    return "'" + text if is_formula else text
