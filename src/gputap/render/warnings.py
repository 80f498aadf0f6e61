"""Shows an analysis's doubts about its own answer."""

from collections.abc import Iterable

from gputap.analysis.checks import TraceWarning
from gputap.render.page import Page


def show_warnings(page: Page, warnings: Iterable[TraceWarning]) -> None:
    page.blank()
    for warning in warnings:
        page.paragraph(warning.text, "Warning: ")
