"""Shows the rows of a query in each format."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from gputap.render.json import encode
from gputap.render.page import Page
from gputap.render.sheets import Sheet, print_sheets
from gputap.render.text import count_of
from gputap.store.query import unique_names


def print_rows(
    columns: Sequence[str], rows: Iterable[Sequence[Any]], kind: str, file: TextIO
) -> None:
    plain = ([_plain(cell) for cell in row] for row in rows)
    if kind == "json":
        keys = unique_names(columns)
        objects = [dict(zip(keys, row, strict=True)) for row in plain]
        print(encode({"columns": keys, "rows": objects}), file=file)
    elif kind == "console":
        every = list(plain)
        page = Page(top=0, full_names=not file.isatty())
        page.table(count_of(len(every), "row"), columns, every, list)
        page.print(file)
    else:
        print_sheets([Sheet("", columns, plain)], kind, file)


def _plain(cell: Any) -> Any:
    """JSON has neither bytes nor infinity."""
    if isinstance(cell, bytes):
        return cell.hex()
    return str(cell) if isinstance(cell, float) and not math.isfinite(cell) else cell
