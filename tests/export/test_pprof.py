"""Our profile, as Go's pprof reads it."""

import re
import shutil
import subprocess

import pytest

from gputap.api import Trace

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("go"), reason="no `go`")]


def pprof(path, *flags):
    command = ["go", "tool", "pprof", "-symbolize=none", "-unit=ns", *flags, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def total(path, *flags):
    return int(
        re.search(r"accounting for (\d+)", pprof(path, "-top", "-nodefraction=0", *flags))[1]
    )


def test_its_totals_are_the_summarys(h100, tmp_path):
    trace = Trace(h100("llama"))
    (path,) = trace.export("pprof", tmp_path)
    summary = trace.summary(by="phase")
    work = summary.kernels + summary.copies
    assert path.name == "out_results.pb.gz"
    assert total(path) == sum(row.total_ns for row in work)
    assert total(path, "-sample_index=launches") == sum(row.calls for row in work)
    assert total(path, "-tagfocus=phase=backward") == summary.phase[0].total_ns
    assert re.search(
        r"align1.*\n +aten::mm\n +aten::linear\n(.*\n)+ +step\n", pprof(path, "-traces")
    )


def test_cpu_samples_are_a_type_of_their_own(h100, tmp_path):
    (path,) = Trace(h100("ddp")).export("pprof", tmp_path)
    assert (
        0
        < total(path, "-sample_index=cpu", "-tagfocus=rank=^2$")
        < total(path, "-sample_index=cpu")
    )
