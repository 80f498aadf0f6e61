"""Writes one HTML page that needs no network: the analyses' answers, put through templates/."""

import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from gputap import _native
from gputap.export.files import staged
from gputap.losses import describe
from gputap.model import format_duration, format_size, format_time_left
from gputap.render.text import brief_shapes
from gputap.render.why import BOUNDS, CAUSES, time_in_step
from gputap.report.answers import answers
from gputap.store.reader import ProcessTrace, input_files
from gputap.symbols.short_names import short_name

_MOST_ROWS, _LONGEST_TEXT = 200, 20_000
_CODE = re.compile(r"`([^`]+)`")


def write_report(processes: Sequence[ProcessTrace], path: Path, *, whole: bool = False) -> None:
    """Without `whole`, the steps and dependencies of a large trace are analysed in a window."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gputap.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "duration": format_duration,
        "size": format_size,
        "time_left": format_time_left,
        "count": "{:,}".format,
        "short": short_name,
        "shapes": brief_shapes,
        "cut": _cut,
        "prose": _prose,
    }
    templates.globals |= {"most_rows": _MOST_ROWS, "describe_loss": describe}
    templates.globals |= {"causes": CAUSES, "bounds": BOUNDS, "time_in_step": time_in_step}
    plotly = resources.files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    library = _native.FOLDER / "flame-graphs.js"
    flame_library = library.read_text("utf-8") if library.exists() else ""
    with staged(path.parent, input_files(processes)) as stage:
        page = templates.get_template("page.html").render(
            plotly=plotly, flame_library=flame_library, **answers(processes, whole)
        )
        (stage / path.name).write_text(page, "utf-8", "backslashreplace")


def _cut(text: object, longest: int = _LONGEST_TEXT) -> str:
    shown = "" if text is None else str(text).replace("\0", "\\x00")
    return shown if len(shown) <= longest else shown[: longest - 1] + "…"


def _prose(text: str) -> Markup:
    """Our messages put commands between backticks."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(_cut(text)))))
