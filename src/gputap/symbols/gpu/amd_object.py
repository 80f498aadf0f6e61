"""Resolves ELF addresses in an AMD code object, which is an ordinary shared object."""

import bisect
import re
from collections.abc import Callable, Collection
from typing import Any

from symbolic.debuginfo import Archive

from gputap.symbols.gpu.disassemblers import NoDisassemblyError, amd_disassemblers, disassemble
from gputap.symbols.gpu.places import Instruction, Place, Resolved, SourceLine, programmers_line

_REMEDY = "install ROCm's LLVM (set ROCM_PATH if it is not in /opt/rocm) or a recent llvm-objdump"
_LISTING = re.compile(r"^\s+(\S.*?)\s*// ([0-9A-F]{12,}):", re.M)
_TARGET = re.compile(rb"amdhsa-[a-z]*-(gfx[0-9a-z-]+)")
_MOST_NAME_BYTES = 100_000  # Linux takes 128 KiB in one argument


def resolve_amd_object(elf: Any, image: bytes, places: Collection[Place]) -> Resolved:
    functions = sorted(
        {
            (symbol["st_value"], symbol["st_value"] + symbol["st_size"], symbol.name)
            for table in elf.iter_sections()
            if table["sh_type"] in ("SHT_SYMTAB", "SHT_DYNSYM")
            for symbol in table.iter_symbols()
            if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"]
        }
    )
    kernels: dict[Place, str] = {}
    for place in places:
        after = bisect.bisect_right(functions, place.offset, key=lambda function: function[0])
        if after and place.offset < functions[after - 1][1]:
            kernels[place] = functions[after - 1][2]
    try:
        texts, why_no_text = _disassemble(image, set(kernels.values())), ""
    except NoDisassemblyError as error:
        texts, why_no_text = {}, str(error)
    line_at = _line_finder(elf, image)
    instructions = {
        place: Instruction(kernel, texts.get(place.offset), line_at(place.offset))
        for place, kernel in kernels.items()
    }
    return Resolved(instructions, why_no_text)


def _disassemble(image: bytes, kernels: set[str]) -> dict[int, str]:
    if not kernels:
        return {}
    names = ",".join(sorted(kernels))
    fits = len(names) < _MOST_NAME_BYTES and names.count(",") < len(kernels)
    options = [f"--disassemble-symbols={names}" if fits else "--disassemble"]
    if target := _TARGET.search(image):
        # Named outright, a processor that LLVM does not know is an error and not a guess.
        options.append(f"--mcpu={target[1].decode()}")
    listing = disassemble(amd_disassemblers(), options, image, _REMEDY)
    return {int(address, 16): " ".join(text.split()) for text, address in _LISTING.findall(listing)}


def _line_finder(elf: Any, image: bytes) -> Callable[[int], SourceLine | None]:
    if not elf.has_section(".debug_line"):
        return lambda address: None
    table = next(Archive.from_bytes(image).iter_objects()).make_symcache()
    return lambda address: programmers_line(
        [SourceLine(frame.full_path or "", frame.line) for frame in table.lookup(address)]
    )
