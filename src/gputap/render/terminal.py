"""Lays a page out as lines of a given width.

rich's tables take a millisecond a row, which is more than the analysis behind most of ours.
"""

import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

from gputap.render.blocks import BLANK, Block, Column, Paragraph, Table
from gputap.render.text import cut, width_of, wrap

_GAP = "  "
_NARROWEST_PAGE, _NARROWEST_TEXT = 40, 8
_MOST_LINES = 6
# An optional column goes if it would leave a column of text less than this part of the page.
_READABLE_SHARE = 0.42


def columns(file: TextIO) -> int:
    """$COLUMNS, else the width of the terminal, else 80."""
    default = (file.isatty() and os.get_terminal_size(file.fileno()).columns) or 80
    return max(shutil.get_terminal_size((default, 0)).columns, _NARROWEST_PAGE)


@dataclass(frozen=True)
class Layout:
    width: int
    cuts: bool
    is_styled: bool

    def lines(self, blocks: Sequence[Block]) -> list[str]:
        lines: list[str] = []
        for block in blocks:
            if isinstance(block, Table):
                lines += self._table(block)
            elif block != BLANK or (lines and lines[-1]):
                lines += self._paragraph(block)
        return lines[:-1] if lines and not lines[-1] else lines

    def _paragraph(self, paragraph: Paragraph) -> Iterator[str]:
        indent = width_of(paragraph.prefix)
        room = max(self.width - indent, _NARROWEST_TEXT)
        if paragraph.wraps:
            lines = wrap(paragraph.text, room)
        else:
            lines = [cut(paragraph.text, room) if self.cuts else paragraph.text]
        for number, line in enumerate(lines):
            styled = f"\x1b[1m{line}\x1b[0m" if paragraph.is_heading and self.is_styled else line
            yield (" " * indent if number else paragraph.prefix) + styled

    def _table(self, table: Table) -> Iterator[str]:
        heading = f"{table.title} {table.remark}".strip()
        for text in [heading] if width_of(heading) <= self.width else [table.title, table.remark]:
            if text:
                yield from self._paragraph(Paragraph(text, is_heading=True))
        fitted = [_Fitted(column, column.header in table.wrapped) for column in table.columns]
        if self.cuts:
            fitted = self._without_optional(fitted, table.optional)
            self._narrow(fitted)
        for number, row in enumerate(zip(*(column.cells() for column in fitted), strict=True)):
            for parts in itertools.zip_longest(*row, fillvalue=""):
                yield _GAP.join(map(_Fitted.padded, fitted, parts)).rstrip()
            if number == 0:
                yield "-" * min(_total(fitted), self.width)

    def _without_optional(self, every: list["_Fitted"], optional: Sequence[str]) -> list["_Fitted"]:
        for header in optional:
            if _total(every, round(_READABLE_SHARE * self.width)) <= self.width:
                break
            every = [fitted for fitted in every if fitted.column.header != header]
        return every

    def _narrow(self, every: list["_Fitted"]) -> None:
        """Takes from the widest text first, so that short columns stay readable."""
        widest = max((fitted.width for fitted in every), default=0)
        limits = range(min(widest, self.width), _NARROWEST_TEXT, -1)
        limit = next((n for n in limits if _total(every, n) <= self.width), _NARROWEST_TEXT)
        for fitted in every:
            fitted.narrow(limit)


class _Fitted:
    def __init__(self, column: Column, wraps: bool) -> None:
        self.column = column
        self.width = max(map(width_of, [column.header, *column.cells]))
        self._is_numeric = column.is_numeric
        self._wraps = wraps

    def width_within(self, text_limit: int | None) -> int:
        return self.width if self._is_numeric or not text_limit else min(self.width, text_limit)

    def narrow(self, text_limit: int) -> None:
        self.width = self.width_within(text_limit)
        # Rows must stay distinct, even where names differ only in their middles.
        distinct = set(self.column.cells)
        self._wraps |= len({cut(text, self.width) for text in distinct}) < len(distinct)

    def cells(self) -> Iterator[list[str]]:
        """The lines of the header, and of each cell."""
        for text in [self.column.header, *self.column.cells]:
            if self._wraps:
                yield wrap(cut(text, _MOST_LINES * self.width), self.width)
            else:
                yield [cut(text, self.width)]

    def padded(self, text: str) -> str:
        padding = " " * (self.width - width_of(text))
        return padding + text if self._is_numeric else text + padding


def _total(every: Sequence[_Fitted], text_limit: int | None = None) -> int:
    return sum(fitted.width_within(text_limit) for fitted in every) + len(_GAP) * (len(every) - 1)
