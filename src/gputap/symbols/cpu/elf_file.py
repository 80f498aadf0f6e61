"""An ELF file's functions, and where its debug information is."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from gputap._native.sqlite import Ints
from gputap.model import decode_text

# Version 1; then a pointer, a count and a table of pairs, all of 32 bits. Every linker writes this.
_USUAL_INDEX = b"\x01\x1b\x03\x3b"
_SYMBOL = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),
        ("other", "u1"),
        ("part", "<u2"),
        ("at", "<i8"),
        ("size", "<i8"),
    ]
)
_FUNCTION_TYPES = (2, 10)


class ElfFile:
    def __init__(self, path: Path) -> None:
        """Raises ValueError if it is not a sound ELF file."""
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile

        self.path = path
        with path.open("rb") as file:
            try:
                self._read(ELFFile(file))
            except ELFError as error:
                raise ValueError(f"{path}: {error}") from error

    def function_at(self, address: int) -> str | None:
        last = int(np.searchsorted(self._starts, address, "right"))
        first = int(np.searchsorted(self._starts, self._starts[last - 1])) if last else 0
        names = [
            self._names[name : self._names.find(b"\0", name)].partition(b"@")[0]
            for name, start, size in self._symbols[first:last][["name", "at", "size"]].tolist()
            if address < start + size
        ]
        # Of aliases, the plainest is the one that people call.
        best = min(names, key=lambda n: (len(n) - len(n.lstrip(b"_")), len(n)), default=None)
        return decode_text(best) if best else None

    def function_start(self, address: int) -> int:
        """From the index of the unwind tables, which stripping leaves. Else `address` itself."""
        before = int(np.searchsorted(self._unwound_starts, address, "right"))
        return int(self._unwound_starts[before - 1]) if before else address

    def _read(self, elf: Any) -> None:
        sections = {section.name: section for section in elf.iter_sections()}
        notes = (note for part in elf.iter_sections("SHT_NOTE") for note in part.iter_notes())
        link = sections.get(".gnu_debuglink")
        self.base: int = next((part["p_vaddr"] for part in elf.iter_segments("PT_LOAD")), 0)
        ids = (n.n_desc for n in notes if (n.n_name, n.n_type) == ("GNU", "NT_GNU_BUILD_ID"))
        self.build_id: str = next(ids, "")
        self.debug_link = os.fsdecode(link.data().partition(b"\0")[0]) if link else ""
        self.has_lines = ".debug_info" in sections or ".zdebug_info" in sections
        self._unwound_starts = _function_starts(next(elf.iter_segments("PT_GNU_EH_FRAME"), None))

        # pyelftools would take a minute over the half million symbols of a large library.
        table: Any = sections.get(".symtab", sections.get(".dynsym"))
        is_usable = table is not None and elf.elfclass == 64 and table["sh_type"] != "SHT_NOBITS"
        symbols = np.frombuffer(table.data() if is_usable else b"", _SYMBOL)
        symbols = symbols[np.isin(symbols["info"] & 15, _FUNCTION_TYPES) & (symbols["size"] > 0)]
        self._symbols = symbols[np.argsort(symbols["at"])]
        self._starts = self._symbols["at"].copy()
        self._names: bytes = table.stringtable.data() if is_usable else b""


def _function_starts(index: Any) -> Ints:
    data = index.data() if index else b""
    if not data.startswith(_USUAL_INDEX) or len(data) < 12:
        return np.empty(0, np.int64)
    words = np.frombuffer(data, "<i4", len(data) // 4)
    return words[3::2][: words[2]].astype(np.int64) + int(index["p_vaddr"])
