"""The functions and source lines at an address of an executable or library."""

import functools
import os
import posixpath
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from gputap._native.unwind import CodeFile
from gputap.model import Frame, decode_text
from gputap.symbols.cpu.elf_file import ElfFile
from gputap.symbols.demangle import demangle

UNKNOWN = Frame("(unknown)", kind="native")

_DEBUG_FOLDER = Path("/usr/lib/debug")
# What compilers and linkers append to the name of a part or a copy of a function.
_SUFFIX = re.compile(r"(\.(cold|warm|part|isra|constprop|lto_priv|llvm|localalias)(\.\d+)*)+$")
# The processes of a job share their libraries, and are ingested side by side.
_indexing = threading.Lock()


@functools.lru_cache(maxsize=1 << 18)
def frames_at(file: CodeFile, address: int, with_lines: bool = True) -> tuple[Frame, ...]:
    """The function, and then those inlined into it. One with no name is called by its offset.

    Lines and inlined functions can take seconds for each file.
    """
    if not file.path:
        return (UNKNOWN,)
    module = decode_text(os.fsencode(file.path.removesuffix(" (deleted)")))
    if file.path == "[anonymous]":
        return (Frame("(generated code)", module=module, kind="native"),)
    index = _index(file, with_lines)
    # symbolic calls a function after a symbol at its lowest address, which may be a neighbour's.
    function = index.function_at(address) if index else None
    places = index.lines_at(address) if index else []
    if not function and not places:
        start = index.elf.function_start(address) if index else address
        function = f"{posixpath.basename(module)}+{start:#x}"
    outer = Frame(_plain(function or places[0].symbol), module=module, kind="native")
    return tuple(
        Frame(
            _plain(place.symbol) if depth else outer.function,
            posixpath.normpath(place.full_path) if place.full_path else None,
            place.line or None,
            module,
            "inlined" if depth else "native",
        )
        for depth, place in enumerate(places)
    ) or (outer,)


def is_readable(file: CodeFile) -> bool:
    """False if the file that was mapped is gone, changed or damaged."""
    return _index(file) is not None


def _plain(symbol: str) -> str:
    return demangle(_SUFFIX.sub("", symbol))


class _Index:
    def __init__(self, path: Path, known_as: Path, with_lines: bool) -> None:
        self.elf = ElfFile(path)
        self._debug = (
            self.elf if self.elf.has_lines else _debug_file(self.elf, known_as) or self.elf
        )
        has_lines = with_lines and self._debug.has_lines
        self._lines = _line_table(self._debug.path) if has_lines else None

    def function_at(self, address: int) -> str | None:
        return self._debug.function_at(address) or self.elf.function_at(address)

    def lines_at(self, address: int) -> list[Any]:
        """Outermost first."""
        places = self._lines.lookup(max(address - self.elf.base, 0)) if self._lines else []
        return places[::-1] if any(place.full_path for place in places) else []


def _index(file: CodeFile, with_lines: bool = True) -> _Index | None:
    with _indexing:
        return _make_index(file, with_lines)


@functools.lru_cache(maxsize=256)
def _make_index(file: CodeFile, with_lines: bool) -> _Index | None:
    for path in (Path(f"/proc/self/fd/{file.descriptor}"), Path(file.path)):
        try:
            status = path.stat()
            if (status.st_size, status.st_mtime_ns) == (file.size, file.modified_ns):
                return _Index(path, Path(file.path), with_lines)
        except (OSError, ValueError):
            continue
    return None


def _line_table(path: Path) -> Any:
    from symbolic.debuginfo import Archive
    from symbolic.exceptions import SymbolicError

    # By descriptor, since symbolic takes only names that are UTF-8.
    with path.open("rb") as file, suppress(SymbolicError):
        return next(Archive.open(f"/proc/self/fd/{file.fileno()}").iter_objects()).make_symcache()
    return None


def _debug_file(elf: ElfFile, known_as: Path) -> ElfFile | None:
    """The first of the same build in the places where gdb looks. Nothing is downloaded."""
    build, folder = elf.build_id, known_as.parent
    places = [_DEBUG_FOLDER / ".build-id" / build[:2] / f"{build[2:]}.debug"]
    if link := elf.debug_link:
        places += [folder / link, folder / ".debug" / link, Path(f"{_DEBUG_FOLDER}{folder}", link)]
    for path in places if build else ():
        with suppress(OSError, ValueError):
            if path.is_file() and (found := ElfFile(path)).build_id == build:
                return found
    return None
