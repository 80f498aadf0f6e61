import pytest

from gputap.symbols.gpu.places import Place, SourceLine
from gputap.symbols.gpu.resolve import UnreadableCodeError, resolve
from gputap.symbols.gpu.source_text import SourceFiles
from support.gpu_code import amd_listing, compile_hip, line_of, tool
from support.rocm import recent_llvm


def described(path, addresses):
    resolved = resolve(path.read_bytes(), [Place(None, address) for address in addresses])
    found = {
        place.offset: (i.kernel, i.text, i.source and f"{i.source.file}:{i.source.line}")
        for place, i in resolved.instructions.items()
    }
    return found, resolved.why_no_text


@pytest.fixture(scope="module")
def scale(tmp_path_factory):
    return compile_hip("scale", tmp_path_factory.mktemp("code"))


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx1100", "gfx1201"])
def test_every_instruction_is_as_llvm_lists_it(architecture, tmp_path):
    path = compile_hip("scale", tmp_path, architecture)
    listing = amd_listing(path)
    found, _ = described(path, listing)
    assert {text for address, (_, text, _) in listing.items() if address not in found} <= {
        "s_nop 0",
        "s_code_end",
    }
    assert {kernel for kernel, _, _ in found.values()} == {"scale", "clear"}
    for address, (kernel, text, source) in found.items():
        assert (kernel, text) == listing[address][:2]
        # For an instruction of no line, LLVM repeats the line before.
        assert source in (listing[address][2], None) or text.startswith("s_delay_alu")
    sources = {text.split()[0][:9]: source for _, text, source in reversed(found.values())}
    assert sources["v_mul_f32"] == line_of("scale.hip", "value * value")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_gfx950_needs_a_recent_disassembler_only_for_its_instructions(tmp_path, monkeypatch):
    llvm = recent_llvm()
    path = compile_hip("transpose", tmp_path, "gfx950", ("-g", f"-B{llvm}"), llvm / "clang-21")
    listing = amd_listing(path, llvm / "llvm-objdump")
    address = next(a for a, (_, text, _) in listing.items() if text.startswith("global_store"))
    kernel, text, source = listing[address]
    assert source == line_of("transpose.hip", "out[x")

    (tmp_path / "llvm-objdump").symlink_to(tool("llvm-objdump-19"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    found, why = described(path, [address])
    assert found == {address: (kernel, None, source)}
    assert "llvm-objdump failed" in why
    monkeypatch.setenv("ROCM_PATH", str(llvm.parents[1]))
    assert described(path, [address]) == ({address: (kernel, text, source)}, "")


def test_kernel_and_line_need_no_disassembler(scale, monkeypatch, tmp_path):
    listing = amd_listing(scale)
    address = next(a for a, (_, text, _) in listing.items() if text.startswith("global_store"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    found, why = described(scale, [address])
    assert found == {address: ("scale", None, line_of("scale.hip", "+ factor"))}
    assert "no disassembler was found" in why


def test_a_disassembler_that_crashes_gives_way_to_the_next(scale, monkeypatch, tmp_path):
    crashing = tmp_path / "llvm" / "bin" / "llvm-objdump"
    crashing.parent.mkdir(parents=True)
    crashing.write_text("#!/bin/sh\nkill -SEGV $$\n")
    crashing.chmod(0o755)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    address, expected = next(iter(amd_listing(scale).items()))
    assert described(scale, [address])[0][address][1] == expected[1]


def test_an_address_inside_an_instruction_or_outside_all_code_is_not_guessed(scale):
    address = next(iter(amd_listing(scale)))
    found, _ = described(scale, [0, address + 2, 1 << 40])
    assert [(key, value[:2]) for key, value in found.items()] == [(address + 2, ("scale", None))]


def test_code_without_debug_information_has_no_lines(tmp_path):
    path = compile_hip("transpose", tmp_path, options=())
    found, _ = described(path, amd_listing(path))
    assert {(kernel, source) for kernel, _, source in found.values()} == {
        ("_Z9transposePfPKfi", None)
    }


def test_damaged_bytes_are_an_error_of_their_own(scale):
    for image in (b"", b"not ELF", scale.read_bytes()[:700]):
        with pytest.raises(UnreadableCodeError):
            resolve(image, [Place(None, 0x1800)])


def test_a_source_file_that_changed_gives_no_text(tmp_path):
    path = tmp_path / "kernel.cu"
    path.write_bytes(b"first\r\n  second \xff\n")
    files = SourceFiles()
    assert files.text(SourceLine(str(path), 2, path.stat().st_size)) == "second \\xff"
    assert files.text(SourceLine(str(path), 3)) is None
    assert files.text(SourceLine(str(path), 1, 999)) is None
    assert files.changed == {str(path)}
