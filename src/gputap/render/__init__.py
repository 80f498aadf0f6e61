"""Shows results to people. Each result type has a module here, with one `render` function.

A renderer puts tables and paragraphs on a `Page`, which a terminal or a notebook then lays out.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gputap.render.page import Page

TOP = 20


def draw(
    renderer: str,
    result: object,
    *,
    top: int = TOP,
    full_names: bool = False,
    width: int | None = None,
    caveats: bool = True,
    **options: Any,
) -> "Page":
    from gputap.render.page import Page

    page = Page(top=top, full_names=full_names, width=width, caveats=caveats)
    importlib.import_module(f"{__name__}.{renderer}").render(result, page, **options)
    return page
