"""Resolves places in an NVIDIA cubin, where each function is a section that starts at zero."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from gputap.symbols.gpu.cubin_lines import LineSequence, read_sequences
from gputap.symbols.gpu.disassemblers import NoDisassemblyError, disassemble, nvidia_disassemblers
from gputap.symbols.gpu.places import Instruction, Place, Resolved, programmers_line

_REMEDY = "`pip install nvidia-cuda-nvdisasm` on the recording machine"
_LISTING = re.compile(r"^\s*(?:\.section\s+([^,\s]+)|/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;)", re.M)


def resolve_cubin(elf: Any, image: bytes, places: Collection[Place]) -> Resolved:
    sections = list(elf.iter_sections())
    by_name = {section.name: section for section in sections}
    symbols = list(by_name[".symtab"].iter_symbols())
    wanted = {place.function for place in places}
    functions = {
        symbol.name: number
        for number, symbol in enumerate(symbols)
        if symbol.name in wanted
        and symbol["st_info"]["type"] == "STT_FUNC"
        and isinstance(symbol["st_shndx"], int)
    }
    try:
        texts, why_no_text = _disassemble(image, functions.values()), ""
    except NoDisassemblyError as error:
        texts, why_no_text = {}, str(error)
    lines = _line_sequences(by_name, symbols)

    instructions = {}
    for place in places:
        if place.function not in functions:
            continue
        symbol = symbols[functions[place.function]]
        section, address = symbol["st_shndx"], symbol["st_value"] + place.offset
        chains = (sequence.inlined_lines(address) for sequence in lines[section])
        source = programmers_line(next(filter(None, chains), []))
        text = texts.get((sections[section].name, address))
        instructions[place] = Instruction(place.function, text, source)
    return Resolved(instructions, why_no_text)


def _disassemble(image: bytes, symbol_numbers: Collection[int]) -> dict[tuple[str, int], str]:
    if not symbol_numbers:
        return {}
    chosen = ",".join(map(str, symbol_numbers))
    options = ["--print-code", "--no-dataflow", "--cuda-function-index", chosen]
    listing = disassemble(nvidia_disassemblers(), options, image, _REMEDY)
    texts, section = {}, ""
    for name, address, text in _LISTING.findall(listing):
        if name:
            section = name
        else:
            texts[section, int(address, 16)] = " ".join(text.split())
    return texts


def _line_sequences(
    sections: dict[str, Any], symbols: list[Any]
) -> dict[int | None, list[LineSequence]]:
    found: dict[int | None, list[LineSequence]] = defaultdict(list)
    if ".debug_line" not in sections:
        return found
    relocations = {}
    for name in sections.keys() & {".rel.debug_line", ".rela.debug_line"}:
        for relocation in sections[name].iter_relocations():
            symbol = symbols[relocation["r_info_sym"]]
            address = symbol["st_value"] + relocation.entry.get("r_addend", 0)
            relocations[relocation["r_offset"]] = (symbol["st_shndx"], address)
    for sequence in read_sequences(sections[".debug_line"].data(), relocations):
        found[sequence.section].append(sequence)
    return found
