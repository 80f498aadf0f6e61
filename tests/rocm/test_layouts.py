"""Has the compiler check our declarations of AMD's ABI against AMD's headers."""

import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from support.paths import BUILT, ROOT
from support.rocm import headers

IN_PARAMETERS, OUTPUT, MEMBER = "012"
MEMBERS = {
    "const hipLaunchConfig_t*": ["gridDim", "blockDim", "dynamicSmemBytes", "stream"],
    "const HIP_LAUNCH_CONFIG*": ["gridDimX", "blockDimX", "sharedMemBytes", "hStream"],
}


def parameters_in(header):
    """The names of each call's parameters, in order."""
    source = re.sub(r"//.*|/\*(?s:.*?)\*/|^#.*", "", header.read_text(), flags=re.M)
    return {
        call: list(dict.fromkeys(n for n in re.findall(r"(\w+);", body) if "__val" not in n))
        for body, call in re.findall(r"struct\s*\{([^{}]*)\}\s*(\w+);", source)
    }


def assertions(folders, prefixes):
    def find(name):
        return parameters_in(next(path for f in folders if (path := f / name).exists()))

    unions = {
        ("hip", "hooked"): ("decltype(hip_api_data_t::args)", "hip/amd_detail/hip_prof_str.h"),
        ("hip", "plain"): ("rocprofiler_hip_api_args_t", "rocprofiler-sdk/hip/api_args.h"),
        ("nccl", "plain"): ("rocprofiler_rccl_api_args_t", "rocprofiler-sdk/rccl/api_args.h"),
    }
    known = {
        key: (union, find(name)) for key, (union, name) in unions.items() if key[0] in prefixes
    }
    calls = defaultdict(list)
    for line in subprocess.check_output([BUILT / "rocm" / "print_catalog"], text=True).splitlines():
        kind, name, *rest = line.split("\t")
        if kind == "field":
            calls[name, rest[0]].append(rest[1:])
        elif name.startswith(prefixes):
            yield f"static_assert({name} == {rest[0]});"
    for (call, layout), fields in calls.items():
        if (key := (re.match("[a-z]+", call)[0], layout)) in known and call in known[key][1]:
            yield from field_assertions(call, fields, *known[key])


def field_assertions(call, fields, union, parameters):
    names, members = iter(parameters[call]), iter(())
    for _, kind, place, offset, member_offset, size in fields:
        if place == MEMBER:
            struct, member = next(members)
            yield f"static_assert(offsetof({struct}, {member}) == {member_offset});"
            continue
        name = f"{call}.{next(names)}"
        members = iter([(kind[6:-1], member) for member in MEMBERS.get(kind, ())])
        value = f"{'*' * (place == OUTPUT)}(({union}*)0)->{name}"
        yield f"static_assert(offsetof({union}, {name}) == {offset});"
        yield f"static_assert(sizeof({value}) == {size} || {size} == 0);"
    assert next(names, None) is None, f"{call} has more parameters"


def check(folders, prefixes, *options):
    lines = [
        f'#include "{Path(__file__).with_name("layouts.cpp")}"',
        *assertions(folders, prefixes),
    ]
    assert len(lines) > 1500
    command = ["g++", "-std=c++17", "-fsyntax-only", "-w", "-x", "c++", "-", f"-I{ROOT / 'native'}"]
    command += [
        "-D__HIP_PLATFORM_AMD__",
        "-DUSE_PROF_API=1",
        *options,
        *(f"-I{f}" for f in folders),
    ]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    wrong = [lines[int(n) - 1] for n in re.findall(r"<stdin>:(\d+):\d+: error", done.stderr)]
    assert (wrong, done.returncode) == ([], 0), done.stderr[:4000]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_against_the_headers_in_tritons_wheel():
    check([headers()], ("hip",))


@pytest.mark.slow
def test_against_a_whole_sdk():
    folder = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "include")
    if not (folder / "rocprofiler-sdk" / "pc_sampling.h").exists():
        pytest.skip("needs rocprofiler-sdk's headers under ROCM_PATH")
    check([folder, headers()], ("hip", "nccl"), "-DWHOLE_SDK")
