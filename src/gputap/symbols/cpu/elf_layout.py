"""What an ELF file's headers say about where its functions and its debug information are."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gputap._native.sqlite import Ints

# Version 1; then a pointer, a count and a table of pairs, all of 32 bits. Every linker writes this.
_USUAL_INDEX = b"\x01\x1b\x03\x3b"


@dataclass(frozen=True)
class Layout:
    base: int
    build_id: str
    debug_link: str
    function_starts: Ints
    """From the index of the unwind tables, which stripping leaves."""

    def function_start(self, address: int) -> int:
        before = int(np.searchsorted(self.function_starts, address, "right"))
        return int(self.function_starts[before - 1]) if before else address


def read_layout(path: Path) -> Layout:
    """Raises ValueError if it is not a sound ELF file."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        try:
            elf = ELFFile(file)
            notes = (note for part in elf.iter_sections("SHT_NOTE") for note in part.iter_notes())
            link = elf.get_section_by_name(".gnu_debuglink")
            return Layout(
                next((segment["p_vaddr"] for segment in elf.iter_segments("PT_LOAD")), 0),
                next((note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID"), ""),
                os.fsdecode(link.data().partition(b"\0")[0]) if link else "",
                _function_starts(next(elf.iter_segments("PT_GNU_EH_FRAME"), None)),
            )
        except ELFError as error:
            raise ValueError(f"{path}: {error}") from error


def _function_starts(index: Any) -> Ints:
    data = index.data() if index else b""
    if not data.startswith(_USUAL_INDEX):
        return np.empty(0, np.int64)
    words = np.frombuffer(data, "<i4", len(data) // 4)
    return words[3::2][: words[2]].astype(np.int64) + int(index["p_vaddr"])
