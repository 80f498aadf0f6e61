"""What recording costs a CUDA program, beside bare CUPTI and other profilers.

usage: overhead.py [launch] [gpt2] [stacks]   Set NSYS if `nsys` is not on PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rounds import (
    COPIES,
    GPUTAP,
    HERE,
    Program,
    build_rounds,
    close_all,
    interleave,
    interleave_copies,
    report,
)

from gputap.analysis.launch_stacks import NO_STACK, gpu_time_by_python_line
from gputap.capture.runtimes.cuda import cupti_libraries
from gputap.importers.inputs import open_inputs


def added(times: dict[str, float], name: str, peer: str) -> None:
    ratio = (times[name] - times["plain"]) / (times[peer] - times["plain"])
    print(f"  {name} adds {ratio:.2f} times what {peer} adds")


def launches(folder: Path, run: list[object]) -> None:
    rounds, bare = build_rounds(folder), folder / "bare.so"
    cupti = next(path for path in cupti_libraries() if path.suffix == ".13")
    headers = [cupti.parents[1] / "include", Path(shutil.which("nvcc")).parents[1] / "include"]
    options = [
        "-O2",
        "-shared",
        "-fPIC",
        f"-Wl,-rpath,{cupti.parent}",
        *(f"-I{h}" for h in headers),
    ]
    subprocess.run(["c++", *options, HERE / "bare_cupti.cpp", cupti, "-o", bare], check=True)
    prefixes = {
        "plain": [],
        "bare CUPTI": ["env", f"CUDA_INJECTION64_PATH={bare}"],
        "gputap": [*run, "--"],
        "gputap --standby": [*GPUTAP, "run", "--standby", "--"],
        "gputap --flight": [*run, "--flight", "1s", "--"],
    }
    copies = {name: [Program(*prefixes[name], rounds) for _ in range(COPIES)] for name in prefixes}
    programs = [program for name in copies for program in copies[name]]
    for program in programs:
        program.ask("launch"), program.ask("pin")
    report("One launch of an empty kernel", times := interleave_copies(copies, "launch", 30))
    added(times, "gputap", "bare CUPTI")
    firsts = {name: copies[name][0] for name in copies}
    report("One kernel of a GPU-bound job", interleave(firsts, "bound", 15))
    close_all(programs)


def gpt2(run: list[object], parts: list[str], folder: Path) -> None:
    model = [sys.executable, HERE / "gpt2.py"]
    programs = {"plain": Program(*model, "none")}
    if "gpt2" in parts:
        nsys = [os.environ.get("NSYS", "nsys"), "profile", "--trace=cuda,nvtx", "--sample=none"]
        programs["gputap"] = Program(*run, "--", *model, "none")
        programs["gputap --sync-ids"] = Program(*run, "--sync-ids", "--", *model, "none")
        programs["torch.profiler"] = Program(*model, "torch")
        programs["Nsight Systems"] = Program(*nsys, "-o", folder / "nsys", *model, "none")
    if "stacks" in parts:
        programs["gputap --python-stacks"] = Program(
            *run, "-o", "stacks", "--python-stacks", "--", *model, "none"
        )
        programs["torch.profiler with stacks"] = Program(*model, "torch-stacks")
        programs["Proton"] = Program(*model, "proton")
    report("One eager GPT-2 step", times := interleave(programs, "", 80))
    for name, peers in (
        ("gputap", ("torch.profiler", "Nsight Systems")),
        ("gputap --sync-ids", ("torch.profiler", "Nsight Systems")),
        ("gputap --python-stacks", ("torch.profiler with stacks", "Proton")),
    ):
        for peer in peers if name in times else ():
            added(times, name, peer)
    close_all(programs.values())
    if "stacks" in parts:  # Recording nothing would be cheap too.
        lines = gpu_time_by_python_line(open_inputs([folder / "stacks_results.db"]))
        known = sum(line.calls for line in lines if line.name != NO_STACK)
        print(f"  {known} of {sum(line.calls for line in lines)} kernels and copies have a stack")


def main(parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        run = [*GPUTAP, "run", "-q", "-d", name]
        if "launch" in parts:
            launches(Path(name), run)
        if "gpt2" in parts or "stacks" in parts:
            gpt2(run, parts, Path(name))


if __name__ == "__main__":
    main(sys.argv[1:] or ["launch", "gpt2", "stacks"])
