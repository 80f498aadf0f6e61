"""Turns what the user named into the processes of one trace."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from gputap.errors import TraceError
from gputap.store.reader import ProcessTrace, read_database


def open_inputs(inputs: Iterable[str | os.PathLike[str]]) -> list[ProcessTrace]:
    """Takes files, folders and globs."""
    return [process for name in inputs for path in _expand(name) for process in read_database(path)]


def _expand(name: str | os.PathLike[str]) -> list[Path]:
    path = Path(name)
    if path.is_dir():
        found = sorted(path.rglob("*.db"))
    elif path.exists():
        found = [path]
    else:
        found = sorted(map(Path, glob.glob(str(name), recursive=True)))  # noqa: PTH207
    if not found:
        raise TraceError(f"found no trace at {name}")
    return found
