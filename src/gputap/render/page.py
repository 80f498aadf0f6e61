"""What renderers write on."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TextIO, TypeVar

from gputap.errors import UsageError
from gputap.render import TOP, notebook, terminal
from gputap.render.blocks import BLANK, Block, Column, Paragraph, Table
from gputap.render.text import printable
from gputap.symbols.short_names import short_name, short_names

Item = TypeVar("Item")


class Name(str):
    """A cell that may be a kernel's name. A table shortens those, and keeps them distinct."""


class Page:
    """Takes any text, escapes it, and fits it to the width.

    `top` is the number of rows in a table, with 0 for all. `full_names` shortens and cuts nothing.
    Without `caveats`, losses and notes are left out, for a caller that has already shown them.
    """

    def __init__(
        self,
        *,
        top: int = TOP,
        full_names: bool = False,
        width: int | None = None,
        caveats: bool = True,
    ) -> None:
        if top < 0:
            raise UsageError(f"top is a number of rows, or 0 for all, and not {top}")
        self.top = top
        self.full_names = full_names
        self.caveats = caveats
        self._width = width
        self._blocks: list[Block] = []

    def name(self, name: str) -> str:
        """A kernel's name for use in a sentence. Other names stay as they are."""
        return name if self.full_names else short_name(name)

    def heading(self, text: str) -> None:
        self.blank()
        self._blocks.append(Paragraph(printable(text), is_heading=True))

    def paragraph(self, text: str, prefix: str = "") -> None:
        """Wraps. `prefix` starts the first line, such as "1. ", and the rest hang under it."""
        self._blocks.append(Paragraph(printable(text), printable(prefix)))

    def line(self, text: str, prefix: str = "") -> None:
        """Stays on one line, such as a stack frame, and loses its middle if it is too long."""
        self._blocks.append(Paragraph(printable(text), printable(prefix), wraps=False))

    def blank(self) -> None:
        """An empty line, unless there is one already or nothing comes before or after it."""
        self._blocks.append(BLANK)

    def table(
        self,
        title: str,
        headers: Sequence[str],
        items: Sequence[Item],
        row: Callable[[Item], Iterable[object]],
        *,
        optional: Sequence[str] = (),
        wrapped: Collection[str] = (),
        top: int | None = None,
    ) -> None:
        """One `row` of cells for each of the first `top` items. None is shown as a dash.

        `optional` columns go if they are empty and, in their order, if room is short. Then text is
        cut, or wraps if its column is among `wrapped`. Numbers align right and stay whole.
        """
        shown = items[: (self.top if top is None else top) or None]
        remark = ""
        if len(shown) < len(items):
            remark = f"(first {len(shown):,} of {len(items):,}; --top 0 shows all)"
        given = list(zip(headers, *map(row, shown), strict=True))
        if self.full_names:
            # Names of a thousand characters would push every other column out of sight.
            given.sort(key=lambda cells: any(isinstance(cell, Name) for cell in cells))
        given = [
            (header, *cells)
            for header, *cells in given
            if header not in optional or any(cell not in (None, "") for cell in cells)
        ]
        columns = [Column(printable(str(header)), self._texts(cells)) for header, *cells in given]
        self._blocks += [BLANK, Table(printable(title), columns, optional, wrapped, remark), BLANK]

    def text(self, file: TextIO | None = None) -> str:
        """Laid out for `file`, or for standard output without its styles."""
        layout = terminal.Layout(
            self._width or terminal.columns(file or sys.stdout),
            cuts=not self.full_names,
            is_styled=bool(file and file.isatty() and not os.environ.get("NO_COLOR")),
        )
        return "\n".join(layout.lines(self._blocks))

    def html(self) -> str:
        return notebook.html(self._blocks)

    def print(self, file: TextIO | None = None) -> None:
        file = file or sys.stdout
        if text := self.text(file):
            print(text, file=file)

    def _texts(self, cells: Sequence[object]) -> list[str]:
        short = {} if self.full_names else short_names(c for c in cells if isinstance(c, Name))
        return [
            "-" if cell is None else printable(short.get(str(cell), str(cell))) for cell in cells
        ]
