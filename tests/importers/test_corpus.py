"""Real files, compared with a plain reading of each."""

import csv
import gzip
import json
from collections import Counter
from decimal import Decimal

import pytest

from gputap.analysis.gpu_hotspots import gpu_hotspots
from gputap.importers.inputs import open_inputs
from support.database import assert_sound, sql
from support.foreign import events, load

KINETO = ["alexnet", "event-sync-multistream", "rank0", "rank1"]


@pytest.mark.parametrize("name", [*(f"cuda-{name}" for name in KINETO), "rocm-sglang-decode"])
def test_kineto(corpus, name):
    path = corpus / "kineto" / f"{name}.json.gz"
    source = json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)["traceEvents"]
    process = load(path)
    assert_sound(process.tables.path)
    assert process.losses == []
    for table, categories in {
        "kernels": ["kernel"],
        "copies": ["gpu_memcpy", "gpu_memset"],
        "regions": ["cpu_op", "cuda_runtime", "user_annotation", "python_function"],
    }.items():
        assert events(process, table) == sorted(
            (e["name"].removesuffix(".kd"), e["ts"] * 1000, (e["ts"] + e["dur"]) * 1000)
            for e in source
            if e.get("cat") in categories and e["ph"] == "X"
        )


def test_nsight(corpus):
    path = corpus / "nsys" / "h100-2gpu-1s.sqlite"
    processes = open_inputs([path])
    assert [process.losses for process in processes] == [[], []]
    for table, sources in {
        "kernels": ["CUPTI_ACTIVITY_KIND_KERNEL"],
        "copies": ["CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_MEMSET"],
        "regions": ["CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_OVERHEAD", "NVTX_EVENTS"],
    }.items():
        expected = [
            row for source in sources for row in sql(path, f"SELECT start, end FROM {source}")
        ]
        found = [row[1:] for process in processes for row in events(process, table)]
        assert sorted(found) == sorted(expected)
    for process in processes:
        assert_sound(process.tables.path)


def test_csv_equals_the_vendors_statistics(corpus):
    process = load(corpus / "rocprofv3-csv")
    calls, totals = Counter(), Counter()
    for name, start, end in events(process, "kernels"):
        calls[name] += 1
        totals[name] += end - start
    with (corpus / "rocprofv3-csv" / "mi350-gemm_kernel_stats.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert calls == {row["Name"]: int(row["Calls"]) for row in rows}
    assert totals == {row["Name"]: int(row["TotalDurationNs"]) for row in rows}
    assert process.agents[int(process.kernels.agent[0])].index == 0


@pytest.mark.parametrize(
    "name", ["gfx1201_host_trap", "docs_host_trap_debug", "docs_stochastic_debug"]
)
def test_pc_samples(corpus, name):
    path = corpus / "pc-sampling" / f"{name}.csv"
    with path.open() as file:
        rows = list(csv.DictReader(file))
    expected = Counter((r["Instruction"] or None, r["Instruction_Comment"] or None) for r in rows)
    hot = gpu_hotspots([load(path)]).gpu
    assert {(place.instruction, place.source): place.samples for place in hot} == expected


def test_json(corpus):
    process = load(corpus / "rocprofv3-json")
    assert_sound(process.tables.path)
    (hot,) = gpu_hotspots([process]).gpu
    assert len(process.kernels) == 3
    assert (hot.kernel[:7], hot.offset, hot.stalls) == ("vecCopy", 8040, {"waitcnt": 1})
