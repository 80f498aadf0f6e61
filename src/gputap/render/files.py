"""Writes an answer into a file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from gputap.export.files import staged


@contextmanager
def text_file(path: Path, inputs: Iterable[Path]) -> Iterator[TextIO]:
    """The file appears whole or not at all, and never in the place of one of the `inputs`."""
    with (
        staged(path.parent, inputs) as stage,
        (stage / path.name).open(
            "w", encoding="utf-8", errors="backslashreplace", newline=""
        ) as file,
    ):
        yield file
