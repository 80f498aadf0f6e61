"""What is right is known from the order of a step: all its kernels run on one stream."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gputap.importers.inputs import open_inputs
from support.cli import gputap
from support.database import losses, only_database
from support.target import attached, started

pytestmark = pytest.mark.gpu
PROGRAM = Path(__file__).with_name("lines.py")
LABELS = [line.partition("  # ")[2] for line in PROGRAM.read_text().split("\n")]
STEPS = 20


def labelled_kernels(path):
    """In time order: each kernel's name, the label of its line, and whether that is inferred."""
    (process,) = open_inputs([path])
    found = []
    for part in process.parts():
        stacks = part.stacks.of_work(part.kernels).tolist()
        for start, name, stack in zip(part.kernels.start, part.kernels.name, stacks, strict=True):
            frame = part.stacks.python_line(stack)
            label = LABELS[frame.line - 1] if frame and frame.file == str(PROGRAM) else str(frame)
            found.append((start, part.names[name], label, bool(frame and frame.kind == "inferred")))
    return [row[1:] for row in sorted(found) if row[2] != "warm"]


def assert_right_lines(path, graph_label):
    # A replay may first fill in the state of the random number generator.
    kernels = [row for row in labelled_kernels(path) if row[1] != "replay" or "Fill" not in row[0]]
    runs = [label for label, _ in itertools.groupby(label for _, label, _ in kernels)]
    assert runs == ["forward", "loss", "backward", "update", graph_label] * STEPS
    for part, expected in (
        ("GeluCUDAKernel", ("forward", False)),
        ("MeanOps", ("loss", False)),
        ("GeluBackward", ("backward", True)),
        ("multi_tensor_apply", ("update", False)),
        ("sin_kernel", (graph_label, False)),
    ):
        assert {row[1:] for row in kernels if part in row[0]} == {expected}, part
    # Only the first gradient is filled in by the thread that calls backward().
    inferred = np.array([is_inferred for _, label, is_inferred in kernels if label == "backward"])
    assert inferred.mean() > 0.7
    assert not {"calls_without_python_stack", "python_stacks_cut"} & set(losses(path))
    print(f"all {len(kernels)} kernels have the right line; {inferred.sum()} are inferred")


def test_every_kernel_has_its_line_under_run(tmp_path):
    pytest.importorskip("torch")
    flags = ["-q", "-d", tmp_path, "--python-stacks"]
    gputap("run", *flags, "--", sys.executable, PROGRAM, stdin=subprocess.DEVNULL)
    assert_right_lines(only_database(tmp_path), "captured")


def test_every_kernel_has_its_line_after_a_late_attach(tmp_path):
    pytest.importorskip("torch")
    with started(sys.executable, PROGRAM) as target:
        target.read_line()
        with attached(target.pid, tmp_path, "--python-stacks"):
            target.ask()
        assert target.finish()[0] == 0
    # The capture was not seen, so a graph's kernels have the line that launched it.
    assert_right_lines(only_database(tmp_path), "replay")
