"""What every analysis returns: a dataclass that can show itself."""

from typing import TYPE_CHECKING, Any, ClassVar, TextIO

if TYPE_CHECKING:
    from gputap.render.page import Page


class Result:
    """The base of every result. Its fields are the keys of its command's JSON.

    `str` gives the command's text, and a notebook shows it as HTML.
    """

    # `class Verdict(Result, renderer="why")` is drawn by `gputap.render.why.render`.
    _renderer: ClassVar[str]

    def __init_subclass__(cls, renderer: str | None = None) -> None:
        if renderer:
            cls._renderer = renderer

    def show(self, file: TextIO | None = None, **options: Any) -> None:
        """Prints it. Takes `top`, `full_names`, `width`, and its command's display options."""
        self._page(**options).print(file)

    def to_json(self) -> str:
        """What its command prints with `--json`."""
        from gputap.render.json import encode

        return encode(self._json())

    def __str__(self) -> str:
        return self._page().text()

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return self._page().html()

    def _json(self) -> object:
        return self

    def _page(self, **options: Any) -> "Page":
        from gputap.render import draw

        return draw(self._renderer, self, **options)
