"""GPU code comes from the program's memory and files, so any bytes may arrive."""

import random
from contextlib import suppress

import pytest
from elftools.elf.elffile import ELFFile

from gputap.symbols.gpu.fatbin import embedded_cubins
from gputap.symbols.gpu.places import Place
from gputap.symbols.gpu.resolve import UnreadableCodeError, resolve
from support.damage import ROUNDS, damaged
from support.gpu_code import SOURCES, amd_listing, compile_hip, output_of, tool

pytestmark = pytest.mark.timeout(180 + ROUNDS)


def with_damaged_section(path, name, chance):
    with path.open("rb") as file:
        section = ELFFile(file).get_section_by_name(name)
    whole, start, size = path.read_bytes(), section["sh_offset"], section["sh_size"]
    inside = damaged(whole[start : start + size], chance).ljust(size, b"\0")[:size]
    return whole[:start] + inside + whole[start + size :]


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_a_damaged_object_resolves_or_is_called_unreadable(tmp_path, monkeypatch, vendor):
    if vendor == "amd":
        path = compile_hip("scale", tmp_path)
        places = [Place(None, address) for address in amd_listing(path)]
    else:
        path, places = tmp_path / "cubin", [Place("_Z9transposePfPKfi", 16 * n) for n in range(9)]
        flags = "-arch=sm_90", "-lineinfo", "-cubin"
        output_of(tool("nvcc"), *flags, SOURCES / "kernels.cu", "-o", path)
    # The disassemblers are not ours to test.
    monkeypatch.setattr("gputap.symbols.gpu.cubin.nvidia_disassemblers", list)
    monkeypatch.setattr("gputap.symbols.gpu.amd_object.amd_disassemblers", list)
    chance, resolved = random.Random(vendor), 0
    for _ in range(ROUNDS):
        lines = with_damaged_section(path, ".debug_line", chance)
        for image in (lines, damaged(path.read_bytes(), chance)):
            with suppress(UnreadableCodeError):
                assert resolve(image, places).instructions.keys() <= set(places)
                resolved += 1
    assert 0 < resolved < 2 * ROUNDS


@pytest.mark.parametrize("mode", ["speed", "size"])
def test_a_damaged_fatbin_gives_at_most_its_cubin(tmp_path, mode):
    fatbin, library, chance = tmp_path / "fatbin", tmp_path / "library", random.Random(mode)
    flags = "-arch=sm_90", "-fatbin", f"--compress-mode={mode}", "-Xfatbin", "-compress-all"
    output_of(tool("nvcc"), *flags, SOURCES / "kernels.cu", "-o", fatbin)
    output_of("objcopy", "--add-section", f".nv_fatbin={fatbin}", "/bin/true", library)
    counts = set()
    for _ in range(10 * ROUNDS):
        (tmp_path / "damaged").write_bytes(with_damaged_section(library, ".nv_fatbin", chance))
        counts.add(len(list(embedded_cubins(tmp_path / "damaged"))))
    assert counts == {0, 1}
