"""Invented samples in real gfx942 code objects, checked against LLVM's own listing."""

import csv
import functools

import pytest

from support.cli import GPUTAP, gputap
from support.database import losses, notes, only_database, sql
from support.gpu_code import amd_listing, line_of

STARTS = {
    "standby": ([*GPUTAP, "run", "--standby", "--"], {"ROCP_GPUTAP_PC_SAMPLING": "1"}),
    "amd's attach": ([], {"ROCP_TOOL_ATTACH": "1"}),
    "late start": ([], {"FAKE_SDK_VERSION": "10300"}),
}


def csv_samples(path):
    gputap("convert", path, "-f", "csv", "-d", path.parent / "csv")
    (found,) = (path.parent / "csv").glob("*pc_sampl*.csv")
    with found.open(newline="") as file:
        return list(csv.DictReader(file))


@functools.cache
def listing_of(code):
    """Without the padding after the kernel."""
    listing = amd_listing(code)
    end = max(address for address, (_, text, _) in listing.items() if text == "s_endpgm")
    return {address: found for address, found in listing.items() if address <= end}


def sampled(code):
    return f"sample_at(*{list(listing_of(code))})"


@pytest.mark.parametrize("way", STARTS)
def test_objects_loaded_before_after_and_again_all_resolve(rocm, transpose, fill, tmp_path, way):
    bundle = tmp_path / "a bundle"
    bundle.write_bytes(bytes(4096) + transpose.read_bytes())
    prefix, variables = STARTS[way]
    target = rocm.start(*prefix, **variables)
    target.ask(f"(before := load_data('{transpose}'))")
    with rocm.attached(target, "--pc-sampling") as out:
        target.ask(f"{sampled(transpose)}, launch(before)")
        target.ask(f"{sampled(fill)}, launch(after := load_data('{fill}'))")
        target.ask(f"hip('ModuleUnload', after), {sampled(transpose)}, launch(load('{bundle}'))")
    path = only_database(out)
    assert losses(path) == {}
    bases = [base for (base,) in sql(path, "SELECT load_base FROM rocpd_info_code_object WHERE id")]
    assert bases[0] != bases[1] == bases[2]

    rows = csv_samples(path)
    kernels = sql(path, "SELECT dispatch_id, stack_id, name FROM kernels ORDER BY start")
    for (dispatch, launch, name), code in zip(kernels, (transpose, fill, transpose), strict=True):
        own = [row for row in rows if row["Dispatch_Id"] == str(dispatch)]
        assert {(row["Correlation_Id"], row["Kernel_Name"]) for row in own} == {(str(launch), name)}
        assert sql(path, "SELECT name FROM regions WHERE stack_id = ?", launch) == [
            ("hipModuleLaunchKernel",)
        ]
        found = {int(row["Instruction_Address"], 16): row for row in own}
        listing = listing_of(code)
        assert {a: row["Instruction"] for a, row in found.items()} == {
            address: text for address, (_, text, _) in listing.items()
        }
        if code == transpose:
            (store,) = (row for row in own if row["Instruction"].startswith("global_store"))
            assert store["Instruction_Comment"] == line_of("transpose.hip", "out[x")
        lines = {a: source for a, (_, _, source) in listing.items() if source}
        assert {address: found[address]["Instruction_Comment"] for address in lines} == lines
    assert len({row["Code_Object_Id"] for row in rows}) == 3


def test_stochastic_samples_have_stall_reasons_and_strays_are_counted(rocm, transpose):
    first = min(listing_of(transpose))
    script = f"sample_at({first}, {first + 4}, {first + 1}, 2**20); launch(load('{transpose}'))"
    path = rocm.run(script, "--pc-sampling", "--pc-sampling-interval", "70000")
    assert "AMD warns that it can hang the machine" in rocm.done.stderr
    assert "GPU 1 is sampled by the stochastic method every 65536 cycles" in notes(path)
    stalls = {row["Instruction_Address"]: row["Stall_Reason"] for row in csv_samples(path)}
    assert stalls[hex(first)].endswith("WAITCNT")
    assert stalls[hex(first + 4)] == "issued"
    assert losses(path) == {"pc_samples_invalid": 1, "pc_samples_unresolved": 1}


@pytest.mark.parametrize("variable", ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"])
def test_a_hidden_gpu_is_left_alone(rocm, variable):
    path = rocm.run("hip('Init', 0)", "--pc-sampling", **{variable: "1"})
    assert "GPU 1 is sampled" in notes(path) and "GPU 0" not in notes(path)
    assert losses(path) == {}


@pytest.mark.slow
def test_hiding_every_gpu_is_a_refusal(rocm):
    path = rocm.run("hip('Init', 0)", "--pc-sampling", ROCR_VISIBLE_DEVICES="")
    assert sql(path, "SELECT name, detail FROM gputap_loss") == [
        ("pc_sampling_refused", "the program sees no AMD GPU")
    ]


@pytest.mark.parametrize(
    ("gpu", "flags", "interval"),
    [
        ("host_trap", ["--pc-sampling"], 10000),
        ("any", ["--pc-sampling-method", "host_trap", "--pc-sampling-interval", "50"], 50),
        ("contended", ["--pc-sampling"], 777),
    ],
)
@pytest.mark.slow
def test_host_trap_is_used_where_requested_or_available(rocm, transpose, gpu, flags, interval):
    path = rocm.run(f"{sampled(transpose)}; launch(load('{transpose}'))", *flags, FAKE_SAMPLING=gpu)
    assert f"host_trap method every {interval} microseconds" in notes(path)
    whole = "SELECT count(*), count(stall_id), count(dispatch_id) FROM gputap_pc_sample"
    count = len(listing_of(transpose))
    assert sql(path, whole) == [(count, 0, count)]


@pytest.mark.slow
def test_a_gpu_that_cannot_be_sampled_is_still_traced(rocm, transpose):
    path = rocm.run(f"launch(load('{transpose}'))", "--pc-sampling", FAKE_SAMPLING="old_driver")
    assert sql(path, "SELECT count(*) FROM kernels") == [(1,)]
    ((name, detail),) = sql(path, "SELECT name, detail FROM gputap_loss")
    assert (name, "driver is too old" in detail) == ("pc_sampling_refused", True)


@pytest.mark.slow
def test_a_later_attach_cannot_change_the_settings(rocm):
    prefix, variables = STARTS["standby"]
    target = rocm.start(*prefix, **variables)
    target.ask("hip('Init', 0)")
    assert "other settings" in rocm.refusal(target, "--pc-sampling-method", "host_trap")
