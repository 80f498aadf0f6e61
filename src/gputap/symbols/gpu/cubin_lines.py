"""A cubin's line table.

It is DWARF 2, but general readers go wrong on it: every function starts at address zero and is
told apart only by a relocation, and inlining is written with an opcode of NVIDIA's own.
"""

import bisect
import io
import posixpath
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from elftools.common.construct_utils import SLEB128, ULEB128
from elftools.dwarf.structs import DWARFStructs

from gputap.model import decode_text
from gputap.symbols.gpu.places import SourceLine

_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 1, 2, 3, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS, _INLINED_AT = 1, 2, 0x90
_unsigned = ULEB128("").parse_stream
_signed = SLEB128("").parse_stream


@dataclass
class LineSequence:
    section: int | None = None
    end: int = 0
    addresses: list[int] = field(default_factory=list)
    rows: list[tuple[SourceLine, int]] = field(default_factory=list)
    """Each with the number of the row that it was inlined at, counted from one, or zero."""

    def inlined_lines(self, address: int) -> list[SourceLine]:
        """Innermost first; empty if the address is not in this sequence."""
        chain = []
        number = bisect.bisect_right(self.addresses, address) if address < self.end else 0
        while number:
            source, caller = self.rows[number - 1]
            chain.append(source)
            number = caller if caller < number else 0
        return chain


def read_sequences(
    table: bytes, relocations: Mapping[int, tuple[int, int]]
) -> Iterator[LineSequence]:
    """`relocations` gives the section and address for each relocated offset of `table`."""
    stream = io.BytesIO(table)
    structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
    while (start := stream.tell()) < len(table):
        header = structs.Dwarf_lineprog_header.parse_stream(stream)
        stream.seek(start + 10 + header.header_length)
        end = min(start + 4 + header.unit_length, len(table))
        yield from _run_program(stream, end, header, relocations)
        stream.seek(end)


def _run_program(
    stream: io.BytesIO, end: int, header: Any, relocations: Mapping[int, tuple[int, int]]
) -> Iterator[LineSequence]:
    folders = [b"", *header.include_directory]
    files = {
        number: (decode_text(posixpath.join(folders[entry.dir_index], entry.name)), entry.length)
        for number, entry in enumerate(header.file_entry, 1)
    }
    step = header.minimum_instruction_length
    sequence, address, file, line, caller = LineSequence(), 0, 1, 1, 0
    while stream.tell() < end:
        (opcode,) = stream.read(1)
        if opcode >= header.opcode_base:
            advance, change = divmod(opcode - header.opcode_base, header.line_range)
            address, line = address + advance * step, line + header.line_base + change
        elif opcode == 0:
            length = _unsigned(stream)
            at = stream.tell()
            extended, *operand = stream.read(length)
            if extended == _SET_ADDRESS and at + 1 in relocations:
                sequence.section, base = relocations[at + 1]
                address = base + int.from_bytes(operand, "little")
            elif extended == _INLINED_AT:
                caller = _unsigned(io.BytesIO(bytes(operand)))
            elif extended == _END_SEQUENCE:
                sequence.end = address
                yield sequence
                sequence, address, file, line, caller = LineSequence(), 0, 1, 1, 0
        elif opcode == _ADVANCE_PC:
            address += _unsigned(stream) * step
        elif opcode == _ADVANCE_LINE:
            line += _signed(stream)
        elif opcode == _SET_FILE:
            file = _unsigned(stream)
        elif opcode == _CONST_ADD_PC:
            address += (255 - header.opcode_base) // header.line_range * step
        elif opcode == _FIXED_ADVANCE_PC:
            address += struct.unpack("<H", stream.read(2))[0]
        else:
            for _ in range(header.standard_opcode_lengths[opcode - 1]):
                _unsigned(stream)

        if opcode == _COPY or opcode >= header.opcode_base:
            path, size = files.get(file, ("", 0))
            sequence.addresses.append(address)
            sequence.rows.append((SourceLine(path, line, size), caller))
