"""The cubins that nvcc embedded in a program or library."""

import mmap
import struct
from collections.abc import Collection, Iterator
from pathlib import Path

import cramjam
from elftools.elf.elffile import ELFFile

_MAGIC = struct.pack("<IH", 0xBA55ED50, 1)
_CONTAINER = struct.Struct("<6xHQ")  # its header's size, its entries' size
# Kind, header size, stored size, compressed size, architecture, flags, plain size.
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_CUBIN, _LZ4, _ZSTD = 2, 0x2000, 0x8000
_LZ4_MOST_GROWTH = 255


def embedded_cubins(path: Path, major_versions: Collection[int] = ()) -> Iterator[bytes]:
    """With `major_versions`, only those that can run on such a GPU: 9 for sm_90."""
    with path.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".nv_fatbin")
        if section is None:
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            at, end = section["sh_offset"], section["sh_offset"] + section["sh_size"]
            while (at := content.find(_MAGIC, at, end)) >= 0:
                header_size, size = _CONTAINER.unpack_from(content, at)
                first = at + max(header_size, _CONTAINER.size)
                at = min(first + size, end)
                yield from _entries(content, first, at, major_versions)


def _entries(content: mmap.mmap, at: int, end: int, majors: Collection[int]) -> Iterator[bytes]:
    while at + _ENTRY.size <= end:
        kind, header, stored, packed, architecture, flags, plain = _ENTRY.unpack_from(content, at)
        start = at + max(header, _ENTRY.size)
        at = start + stored
        if kind != _CUBIN or (majors and architecture // 10 not in majors):
            continue
        try:
            if flags & _ZSTD:
                yield bytes(cramjam.zstd.decompress(content[start : start + packed]))
            elif flags & _LZ4:
                # The library aborts the process if it cannot allocate what a damaged size asks for.
                block = content[start : start + packed]
                room = min(plain, _LZ4_MOST_GROWTH * len(block))
                yield bytes(cramjam.lz4.decompress_block(block, room))
            else:
                yield content[start:at]
        except cramjam.DecompressionError:
            continue
