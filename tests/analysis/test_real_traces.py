"""The graph on real recordings, against what each file says itself."""

import gzip
import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from gputap.api import Trace
from support.database import sql
from support.paths import FIXTURES

TRACES = [
    *(f"rocpd/v3-{n}.db" for n in ("mi300x-systrace-baseline", "mi300x-systrace-optimized")),
    *(f"rocpd/v3-{n}.db" for n in ("w7800-transpose-hiponly", "gfx1250-kernels-only")),
    *(f"rocpd/sys-{n}.db" for n in ("w7800-transpose", "mi350x-bitextract")),
    *(f"kineto/cuda-{n}.json.gz" for n in ("alexnet", "event-sync-multistream", "rank0", "rank1")),
    *("kineto/rocm-sglang-decode.json.gz", "nsys", "rocprofv3-csv", "rocprofv3-json"),
    "pc-sampling",
]


@pytest.mark.parametrize("name", TRACES)
def test_every_analysis_runs_and_a_plain_replay_gives_the_run_back(corpus, name):
    trace = Trace(corpus / name)
    path, ranked = trace.critical_path(), trace.whatif()
    assert sum(step.end_ns - step.start_ns for step in path.steps) == path.length_ns
    assert all(0 <= c.gain_ns <= ranked.baseline_ns * 0.501 for c in ranked.ranking)
    if path.length_ns:
        assert trace.whatif({"host": 1}).predicted_ns == ranked.baseline_ns >= path.length_ns
    assert all(wait.blocked_ns >= 0 for wait in trace.waits().waits)
    assert all(min(gpu.idle_ns.values()) >= 0 for gpu in trace.why().gpus)
    assert {change.verdict for change in trace.diff(trace).kernels} <= {"noise"}


def test_each_threads_syncs_wait_for_its_own_stream(corpus):
    path = corpus / "rocpd/sys-w7800-transpose.db"
    work = sql(
        path,
        "SELECT end, stack_id, stream_id, tid FROM kernels"
        " UNION ALL SELECT end, stack_id, stream_id, tid FROM memory_copies",
    )
    syncs = [wait for wait in Trace(path).waits().waits if wait.call == "hipStreamSynchronize"]
    assert len(syncs) == 106
    for wait in syncs:
        own = (row for row in work if row[3] == wait.system_tid and row[1] < wait.correlation_id)
        end, launch, stream, _ = max(own)
        assert (wait.producer.correlation_id, wait.producer.stream) == (launch, stream)
        assert (wait.evidence, wait.blocked_ns) == ("inferred", max(end - wait.start_ns, 0))


@pytest.mark.parametrize("name", ["baseline", "optimized"])
def test_syncs_find_kernels_that_correlate_to_hsa_calls(corpus, name):
    path = corpus / f"rocpd/v3-mi300x-systrace-{name}.db"
    kernels = [row for (row,) in sql(path, "SELECT stack_id FROM kernels ORDER BY start")]
    ((record,),) = sql(path, "SELECT max(stack_id) FROM regions WHERE name = 'hipEventRecord'")
    found = {wait.call: wait for wait in Trace(path).waits().waits}
    assert found["hipDeviceSynchronize"].producer.correlation_id == kernels[0]
    event = found["hipEventSynchronize"]
    assert (event.record_correlation_id, event.producer.correlation_id) == (record, kernels[-1])
    assert found["hipMemcpy"].producer.name == "MEMORY_COPY_DEVICE_TO_HOST"


def test_without_gpu_records_no_producer_is_made_up(corpus):
    found = Trace(corpus / "rocpd/v3-w7800-transpose-hiponly.db").waits().waits
    assert (len(found), {wait.producer for wait in found}) == (107, {None})


@pytest.mark.parametrize("name", ["alexnet", "event-sync-multistream"])
def test_waits_agree_with_kinetos_sync_records(corpus, name):
    path = corpus / f"kineto/cuda-{name}.json.gz"
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    work = [e for e in events if e.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
    found = {wait.correlation_id: wait for wait in Trace(path).waits().waits}
    # The only Event Sync records here are those of queries, which do not wait.
    records = [e for e in events if e.get("cat") == "cuda_sync" and e["name"] != "Event Sync"]
    assert records
    for record in (record["args"] for record in records):
        wait, bound = found[record["correlation"]], record.get("wait_on_cuda_event_record_corr_id")
        assert (wait.evidence, wait.record_correlation_id) == ("recorded", bound)
        stream = record.get("wait_on_stream", record["stream"])
        covered = [
            e["ts"] + e["dur"]
            for e in work
            if e["args"]["correlation"] < (bound or record["correlation"])
            and (stream in (-1, 2**32 - 1) or e["args"]["stream"] == stream)
        ]
        named = wait.producer and wait.producer.correlation_id
        ends = [e["ts"] + e["dur"] for e in work if e["args"]["correlation"] == named]
        # A producer on another stream, reached through an earlier wait, can only have ended later.
        assert max(ends, default=0) >= max(covered, default=0)
        assert not wait.producer or wait.producer.stream != stream or ends == [max(covered)]


def chain(trace):
    """How many waits of each call had each producer."""
    return Counter((w.call, w.producer.name.partition("(")[0]) for w in trace.waits().waits)


def test_the_transpose_example():
    trace = Trace(FIXTURES / "transpose_results.db")
    assert chain(trace) == {
        ("cudaStreamWaitEvent", "fill"): 20,
        ("cudaStreamWaitEvent", "transpose"): 20,
        ("cudaStreamSynchronize", "MEMORY_COPY_DEVICE_TO_HOST"): 20,
    }
    # The first round loads each kernel as it launches it, so the host is late.
    kernels = [s.name.partition("(")[0] for s in trace.critical_path().steps if s.kind == "kernel"]
    assert kernels[-57:] == ["fill", "transpose", "count_errors"] * 19
    answer = trace.whatif({"transpose": 2})
    assert answer.baseline_ns - answer.predicted_ns == pytest.approx(19 * 106_360 / 2, rel=0.02)
    assert trace.why().startup.cost_ns > 160_000_000


def test_arguments_alone_give_what_the_runtime_recorded(tmp_path):
    stripped = shutil.copy(FIXTURES / "transpose_results.db", tmp_path)
    ((table,),) = sql(stripped, "SELECT name FROM sqlite_master WHERE name GLOB 'gputap_sync_*'")
    with closing(sqlite3.connect(stripped)) as connection, connection:
        connection.execute(f"DELETE FROM {table}")
    recorded = Trace(FIXTURES / "transpose_results.db").waits().waits
    assert {wait.evidence for wait in recorded} == {"recorded"}
    assert Trace(stripped).waits().waits == [replace(w, evidence="inferred") for w in recorded]


def test_nsights_stream_syncs_have_producers_on_both_gpus(corpus):
    syncs = [w for w in Trace(corpus / "nsys").waits().waits if w.call == "cudaStreamSynchronize"]
    assert Counter((w.pid, w.producer.stream) for w in syncs) == {(111, 7): 4, (112, 15): 4}


def test_a_slow_start_of_the_runtime_is_not_called_slow_input(corpus):
    first = Trace(corpus / "kineto" / "cuda-alexnet.json.gz").why().findings[0]
    assert "cudaDeviceGetStreamPriorityRange" in first.where
    assert "runtime starts up" in first.advice
