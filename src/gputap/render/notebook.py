"""Lays a page out as HTML, for a notebook."""

from collections.abc import Sequence
from html import escape

from gputap.render.blocks import BLANK, Block, Paragraph, Table

# Without these classes, Jupyter typesets what lies between two dollar signs in a name.
_START = '<div class="tex2jax_ignore mathjax_ignore">'


def html(blocks: Sequence[Block]) -> str:
    parts = (_table(block) if isinstance(block, Table) else _paragraph(block) for block in blocks)
    return "\n".join([_START, *parts, "</div>"])


def _paragraph(paragraph: Paragraph) -> str:
    if paragraph == BLANK:
        return '<div style="height: 0.5em"></div>'
    weight = "bold" if paragraph.is_heading else "normal"
    style = f"white-space: pre-wrap; font-family: monospace; font-weight: {weight}"
    return f'<div style="{style}">{escape(paragraph.prefix + paragraph.text)}</div>'


def _table(table: Table) -> str:
    sides = ["right" if column.is_numeric else "left" for column in table.columns]

    def row(tag: str, cells: Sequence[str]) -> str:
        inner = "".join(
            f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{inner}</tr>"

    head = row("th", [column.header for column in table.columns])
    rows = zip(*(column.cells for column in table.columns), strict=True)
    body = "\n".join(row("td", cells) for cells in rows)
    title = _paragraph(Paragraph(f"{table.title} {table.remark}", is_heading=True))
    return f"{title}\n<table><thead>{head}</thead><tbody>\n{body}\n</tbody></table>"
