"""A training job by operator, module and phase: its tables, what-ifs, findings and tracks."""

import re
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from gputap.api import Trace
from gputap.errors import TraceError
from support.cli import gputap, gputap_json
from support.loops import MS, US, loop
from support.perfetto import pfquery


@pytest.fixture(scope="module")
def train(h100):
    return Trace(h100("llama"))


@pytest.mark.parametrize("by", ["class", "operator", "module", "phase"])
def test_each_breakdown_holds_all_the_gpus_time(h100, by):
    found = gputap_json("summary", h100("llama"), "--by", by)
    total = sum(row["total_ns"] for row in found["kernels"] + found["copies"])
    assert sum(row["total_ns"] for row in found[by]) == total
    assert sum(row["per_step_ns"] for row in found[by]) == pytest.approx(108 * MS, rel=0.03)
    assert found["model_flops_utilization"] == pytest.approx(0.19, abs=0.01)


def test_the_utilization_says_how_much_it_leaves_out(h100, train, tmp_path):
    """As if an extension of the program's own ran the products that `aten::mm` does."""
    assert train.summary(by="phase").unknown_flops_share < 0.01
    path = shutil.copy(h100("llama"), tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        ((table,),) = database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'rocpd_string%'"
        )
        database.execute(f"UPDATE \"{table}\" SET string = 'mine::mm' WHERE string = 'aten::mm'")
    found = Trace(path).summary(by="class")
    times = {row.name: row.per_step_ns for row in found.class_}
    share = times["gemm"] / (times["gemm"] + times["attention"])
    assert found.unknown_flops_share == pytest.approx(share, abs=0.01)
    assert re.search(r"without the 9\d% of the products' time", " ".join(str(found).split()))


def test_nearly_all_time_has_an_operator_a_phase_and_a_module(train):
    kernels = train.table("kernels")

    def share(column, among=slice(None)):
        return np.average(
            [bool(v) for v in kernels[column][among]], weights=kernels["duration_ns"][among]
        )

    assert min(share("operator"), share("phase")) > 0.98
    assert share("module", np.isin(kernels["phase"], ["forward", "backward"])) > 0.95


def test_the_heads_product_has_its_flops_and_its_share_of_the_peak(train):
    row = train.summary(by="operator").operator[0]
    assert (row.name, row.shapes, row.dtype) == (
        "aten::mm",
        [[8192, 2048], [2048, 32001]],
        "bfloat16",
    )
    assert row.flops == 2 * 8192 * 2048 * 32001
    assert row.bytes == 2 * (8192 * 2048 + 2048 * 32001 + 8192 * 32001)
    assert row.compute_percent == pytest.approx(100 * row.flops_per_second / 989.4e12, rel=1e-3)


def test_layers_are_folded_unless_asked(train):
    folded, each = (
        {row.name: row.total_ns for row in train.summary(by="module", unfold=unfold).module}
        for unfold in (False, True)
    )
    layers = [each[f"model.layers.{n}.mlp.down_proj"] for n in range(8)]
    assert folded["model.layers.*.mlp.down_proj"] == sum(layers)


@pytest.mark.parametrize(
    ("target", "step_ms"),
    [
        ("module:lm_head", 26),
        ("phase:optimizer", 15.5),
        ("class:gemm", 47),
        ("operator:aten::mm$", 47),
    ],
)
def test_whatif_takes_modules_phases_classes_and_operators(train, target, step_ms):
    answer = train.whatif({target: 2})
    steps = train.table("kernels")["duration_ns"].sum() / (106 * MS)
    gain = answer.baseline_ns - answer.predicted_ns
    assert gain / steps == pytest.approx(step_ms / 2 * MS, rel=0.2)


def test_a_module_that_is_not_there_is_refused(train):
    with pytest.raises(TraceError, match="summary --by module"):
        train.whatif({"module:decoder": 2})


def test_the_findings_gain_what_their_fixes_did(train):
    verdict = train.why()
    findings = {finding.kind: finding for finding in verdict.findings}
    gains = {k: f.gain_ns / verdict.length_ns * verdict.step_ns / MS for k, f in findings.items()}
    assert gains["unaligned_gemm"] == pytest.approx(21.3, rel=0.25)
    assert gains["unfused_optimizer"] == pytest.approx(8.9, rel=0.25)
    assert "lm_head" in findings["unaligned_gemm"].where
    assert findings["unaligned_gemm"].advice == "Pad 32,001 to 32,064."
    assert "AdamW" in findings["unfused_optimizer"].title
    assert not {"slow_kernel", "memory_growth"} & set(findings)


def test_perfetto_nests_steps_phases_modules_and_operators(train, tmp_path):
    query = """SELECT DISTINCT s.category, s.depth, s.name FROM slice k, ancestor_slice(k.id) s
        WHERE k.category = 'operator' AND k.id = (SELECT max(id) FROM slice WHERE category =
        'operator' AND parent_id IN (SELECT id FROM slice WHERE name LIKE '%.3.mlp.up_proj'))
        ORDER BY s.depth"""
    tracks = "SELECT name FROM counter_track WHERE name LIKE 'Tensor%' ORDER BY 1"
    outer, counters = pfquery(*train.export("pftrace", tmp_path), query, tracks)
    assert [row["category"] for row in outer] == ["model_step", "phase", *["module"] * 5]
    assert [row["name"] for row in outer[3:]] == [
        *("model", "model.layers.3", "model.layers.3.mlp", "model.layers.3.mlp.up_proj")
    ]
    assert [row["name"] for row in counters] == [
        "Tensor memory allocated",
        "Tensor memory reserved",
    ]


def test_a_graph_with_no_capture_shows_its_nodes_with_layers_folded(recordings):
    trace = Trace(recordings / "decode_results.db")
    graph = trace.summary(by="operator").graphs[0]
    assert graph.node_count == sum(b.repeats * len(b.nodes) for b in graph.blocks) == 411
    assert max(block.repeats * len(block.nodes) for block in graph.blocks) > 300


def test_each_replay_of_a_graph_is_a_span(h100, tmp_path):
    query = "SELECT extract_arg(arg_set_id, 'debug.nodes') n FROM slice WHERE name = 'Graph replay'"
    (spans,) = pfquery(*Trace(h100("roofline")).export("pftrace", tmp_path), query)
    assert len(spans) == 180 and min(row["n"] for row in spans) >= 9


def test_a_pytorch_trace_gives_the_same_tables(recordings):
    trace = Trace(recordings / "rocm-bert-shapes.json.gz")
    assert any("BertLayer.*" in row.name for row in trace.summary(by="module").module)
    assert any(row.flops for row in trace.summary(by="operator").operator)
    assert trace.memory().gpus[0].source == "tensors"


def test_a_trace_with_no_operators_says_how_to_get_them(tmp_path):
    with loop(tmp_path / "t.db") as job:
        job.launch("mine", MS)
    assert "The trace tells no modules" in gputap("summary", tmp_path, "--by", "module").stdout


def findings_of(path, step):
    with loop(path, gpu="NVIDIA H100") as job:
        for number in range(12):
            step(job, number)
            job.launch("nvjet_sm90_tst_256x128", 5 * MS)
            job.synchronize()
    verdict = Trace(path).why()
    steps = verdict.length_ns / (verdict.step_ns or verdict.length_ns / 12)
    return {f.kind: (f.gain_ns or 0) / steps / MS for f in verdict.findings}


@pytest.mark.parametrize(
    ("kernel", "kind", "gain_ms"),
    [
        ("cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1", "unaligned_gemm", 3.5),
        ("cutlass_80_simt_sgemm_128x256_8x4_nt_align1", "fp32_gemm", 4.2),
        ("void cudnn::nchwToNhwcKernel<float>(int)", "layout_transposes", 5),
    ],
)
def test_a_kernels_name_shows_its_fault(tmp_path, kernel, kind, gain_ms):
    found = findings_of(tmp_path / "t.db", lambda job, _: job.launch(kernel, 5 * MS))
    assert found == {kind: pytest.approx(gain_ms, rel=0.1)}


def test_a_copy_that_holds_its_caller_is_pageable(tmp_path):
    def step(job, _):
        start = job.now
        job.call(
            "cudaMemcpyAsync",
            10 * MS,
            lambda call: job.trace.copy(start + 5 * US, start + 10 * MS, call, size=50 * 10**6),
        )

    assert findings_of(tmp_path / "t.db", step) == {"pageable_copies": pytest.approx(9, rel=0.1)}


def test_a_free_in_each_step_is_allocator_churn(tmp_path):
    found = findings_of(tmp_path / "t.db", lambda job, _: job.call("cudaFree", 4 * MS))
    assert found == {"allocator_churn": pytest.approx(4, rel=0.1)}


def test_long_gaps_that_load_code_are_recompilation(tmp_path):
    def step(job, number):
        if number % 4 == 3:
            job.compute(100 * MS)
            job.call("cuModuleLoadData", MS)

    assert list(findings_of(tmp_path / "t.db", step)) == ["recompilation"]


@pytest.mark.parametrize(
    ("reason", "mhz", "is_found"), [("temperature", 1200, True), ("power cap", 1950, False)]
)
def test_throttling_is_a_finding_where_it_costs(tmp_path, reason, mhz, is_found):
    def step(job, number):
        names = "GPU throttled", f"GPU throttled by {reason}", "GPU clock"
        values = (1, 1, mhz) if number > 1 else (0, 0, 1980)
        for row, (name, value) in enumerate(zip(names, values, strict=True), 1):
            if number == 0:
                job.trace.counter(row, name)
            job.trace.metric(row, job.now + MS, value)

    assert ("throttled" in findings_of(tmp_path / "t.db", step)) == is_found


def test_attention_that_stores_its_scores_is_one_finding(h100):
    (finding,) = (f for f in Trace(h100("slow_attention")).why().findings if "attention" in f.kind)
    assert "32x16x1024x1024" in finding.evidence
    assert "blocks.*.attention" in finding.where
