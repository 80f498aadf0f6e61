"""The functions and source lines at an address of an executable or library."""

import functools
import os
import posixpath
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gputap._native.unwind import CodeFile
from gputap.model import Frame, decode_text
from gputap.symbols.cpu.elf_layout import Layout, read_layout
from gputap.symbols.demangle import demangle

UNKNOWN = Frame("(unknown)", kind="native")

_DEBUG_FOLDER = Path("/usr/lib/debug")
# What compilers and linkers append to the name of a part or a version of a function.
_SUFFIX = re.compile(r"(\.(cold|warm|part|isra|constprop|lto_priv|llvm|localalias)(\.\d+)*)+$|@.*")
# The processes of a job share their libraries, and are ingested side by side.
_indexing = threading.Lock()


@functools.lru_cache(maxsize=1 << 18)
def frames_at(file: CodeFile, address: int) -> tuple[Frame, ...]:
    """The function, and then those inlined into it. One with no name is called by its offset."""
    if not file.path:
        return (UNKNOWN,)
    module = decode_text(os.fsencode(file.path.removesuffix(" (deleted)")))
    if file.path == "[anonymous]":
        return (Frame("(generated code)", module=module, kind="native"),)
    index = _index(file)
    found = index.look_up(address) if index else []
    if not found:
        start = index.layout.function_start(address) if index else address
        return (Frame(f"{posixpath.basename(module)}+{start:#x}", module=module, kind="native"),)
    return tuple(
        Frame(
            demangle(_SUFFIX.sub("", place.symbol)),
            posixpath.normpath(place.full_path) if place.full_path else None,
            place.line or None,
            module,
            "inlined" if depth else "native",
        )
        for depth, place in enumerate(reversed(found))
    )


def is_readable(file: CodeFile) -> bool:
    """False if the file that was mapped is gone, changed or damaged."""
    return _index(file) is not None


class _Index:
    def __init__(self, path: Path, known_as: Path) -> None:
        from symbolic.exceptions import SymbolicError

        self.layout: Layout = read_layout(path)
        self._tables: list[Any] = []
        for source in (*_debug_files(self.layout, known_as), path):
            try:
                self._tables.append(_symbol_table(source))
            except SymbolicError:
                continue

    def look_up(self, address: int) -> list[Any]:
        """Innermost first."""
        answers = (table.lookup(max(address - self.layout.base, 0)) for table in self._tables)
        return next((places for places in answers if places), [])


def _index(file: CodeFile) -> _Index | None:
    with _indexing:
        return _make_index(file)


@functools.lru_cache(maxsize=256)
def _make_index(file: CodeFile) -> _Index | None:
    for path in (Path(f"/proc/self/fd/{file.descriptor}"), Path(file.path)):
        try:
            status = path.stat()
            if (status.st_size, status.st_mtime_ns) == (file.size, file.modified_ns):
                return _Index(path, Path(file.path))
        except (OSError, ValueError):
            continue
    return None


def _symbol_table(path: Path) -> Any:
    from symbolic.debuginfo import Archive

    # By descriptor, since symbolic takes only names that are UTF-8.
    with path.open("rb") as file:
        return next(Archive.open(f"/proc/self/fd/{file.fileno()}").iter_objects()).make_symcache()


def _debug_files(layout: Layout, known_as: Path) -> Iterator[Path]:
    """The first of the same build in the places where gdb looks. Nothing is downloaded."""
    build, folder = layout.build_id, known_as.parent
    places = [_DEBUG_FOLDER / ".build-id" / build[:2] / f"{build[2:]}.debug"]
    if link := layout.debug_link:
        places += [folder / link, folder / ".debug" / link, Path(f"{_DEBUG_FOLDER}{folder}", link)]
    for path in places if build else ():
        try:
            if path.is_file() and read_layout(path).build_id == build:
                yield path
                return
        except (OSError, ValueError):
            continue
