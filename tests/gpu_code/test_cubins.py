import re

import pytest

from gputap.symbols.gpu.cubin_search import checksum, cupti_libraries, find_cubins
from gputap.symbols.gpu.disassemblers import nvidia_disassemblers
from gputap.symbols.gpu.fatbin import embedded_cubins
from gputap.symbols.gpu.places import Place
from gputap.symbols.gpu.resolve import resolve
from support.gpu_code import SOURCES, line_of, output_of, tool

TRANSPOSE = "_Z9transposePfPKfi"


def nvcc(*arguments):
    output_of(tool("nvcc"), *arguments)


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    path = tmp_path_factory.mktemp("cubin") / "kernels.cubin"
    nvcc("-arch=sm_90", "-lineinfo", "-cubin", SOURCES / "kernels.cu", "-o", path)
    return path


def nvidias_listing(path):
    """{place: (instruction, the innermost line in our file)}, by nvdisasm."""
    listing, function, chain, fresh = {}, None, [], True
    for line in output_of(nvidia_disassemblers()[0], "-c", "-gi", path).splitlines():
        if found := re.match(r"\.text\.(\w+):", line):
            function = found[1]
        elif found := re.search(r'//## File "(.+?)", line (\d+)', line):
            chain, fresh = [*([] if fresh else chain), f"{found[1]}:{found[2]}"], False
        elif found := re.match(r"\s*/\*([0-9a-f]+)\*/\s+(.*?)\s*;", line):
            ours = next(source for source in chain if str(SOURCES) in source)
            listing[Place(function, int(found[1], 16))] = (" ".join(found[2].split()), ours)
            fresh = True
    return listing


def test_every_instruction_is_as_nvdisasm_lists_it(cubin):
    listing = nvidias_listing(cubin)
    resolved = resolve(cubin.read_bytes(), [*listing, Place("absent", 0)])
    found = {
        p: (i.text, f"{i.source.file}:{i.source.line}") for p, i in resolved.instructions.items()
    }
    assert found == listing
    lines = {text.split()[0]: line for p, (text, line) in found.items() if p.function == TRANSPOSE}
    assert lines["STG.E"] == line_of("kernels.cu", "out[x * width + y]")
    assert lines["MUFU.EX2"] == line_of("kernels.cu", "__expf")


def test_lines_need_no_disassembler(cubin, monkeypatch):
    monkeypatch.setattr("gputap.symbols.gpu.cubin.nvidia_disassemblers", list)
    resolved = resolve(cubin.read_bytes(), [Place(TRANSPOSE, 0)])
    (instruction,) = resolved.instructions.values()
    assert (instruction.text, instruction.source.line) == (None, 8)
    assert "nvidia-cuda-nvdisasm" in resolved.why_no_text


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_a_cubin_is_found_in_a_mapped_file_by_its_checksum(cubin, mode, tmp_path):
    fatbin, library = tmp_path / "kernels.fatbin", tmp_path / "libkernels.so"
    output_of(
        *(tool("nvcc"), "-arch=sm_90", "-fatbin", cubin, "-o", fatbin),
        *(f"--compress-mode={mode}", "-Xfatbin", "-compress-all"),
    )
    output_of("objcopy", "--add-section", f".nv_fatbin={fatbin}", "/bin/true", library)
    image = cubin.read_bytes()
    assert (fatbin.stat().st_size < len(image)) == (mode != "none")
    assert list(embedded_cubins(library, [8])) == []

    crc = checksum(image, cupti_libraries())
    mapped = [__file__, "/no/such/file", str(library)]
    found = find_cubins({crc: TRANSPOSE, 5: "other"}, mapped, [9])
    assert found == {crc: (str(library), image)}


def test_a_cubin_is_found_in_tritons_cache(cubin, tmp_path):
    launcher, cached = tmp_path / "A" / "__triton_launcher.so", tmp_path / "B" / "call.cubin"
    for path in (launcher, cached):
        path.parent.mkdir()
        path.write_bytes(cubin.read_bytes())
    crc = checksum(cubin.read_bytes(), cupti_libraries())
    assert find_cubins({crc: "call"}, [str(launcher)])[crc][0] == str(cached)
