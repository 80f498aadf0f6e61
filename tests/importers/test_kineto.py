import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputap.errors import TraceError
from gputap.importers import json_stream, limits
from support.database import assert_sound, sql
from support.foreign import events, kineto_event, kineto_trace, load, losses, write_json


def test_everything_in_a_trace_arrives(tmp_path):
    process = load(write_json(tmp_path / "t.json", kineto_trace()))
    path = process.tables.path
    assert_sound(path)
    assert (process.info.pid, process.info.rank, losses(process)) == (9, 3, {})
    assert events(process, "kernels") == [("gemm", 30_500, 70_501)]
    assert sql(path, "SELECT tid, stack_id, stream_id FROM kernels") == [(9, 5, 7)]
    assert sql(path, "SELECT src_agent_type, dst_device, size FROM memory_copies") == [
        ("GPU", "CPU", 64)
    ]
    assert dict(sql(path, "SELECT name, category FROM regions")) == {
        "step": "MARKER_CORE_RANGE_API",
        "train.py(8): main": "python_function",
        "aten::mm": "cpu_op",
        "cudaLaunchKernel": "CUDA_RUNTIME_API",
        "cudaStreamSynchronize": "CUDA_RUNTIME_API",
    }
    assert sql(path, "SELECT name, value FROM rocpd_arg") == [("Input Dims", "[[2, 3], [3, 4]]")]
    assert sql(path, "SELECT stack_id, kind, stream_id FROM gputap_sync") == [(6, "stream_sync", 7)]


@pytest.mark.parametrize(
    "save",
    [
        lambda trace: gzip.compress(json.dumps(trace).encode()),
        lambda trace: json.dumps(trace, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda trace: json.dumps(trace, sort_keys=True, separators=(",", ":")).encode(),
        lambda trace: json.dumps(trace["traceEvents"]).encode(),
        lambda trace: json.dumps(json.loads(json.dumps(trace), parse_int=float)).encode(),
    ],
)
def test_the_way_it_was_saved_makes_no_difference(tmp_path, save):
    (tmp_path / "saved").write_bytes(save(kineto_trace()))
    clean, saved = load(write_json(tmp_path / "t.json", kineto_trace())), load(tmp_path / "saved")
    assert events(saved, "regions") == events(clean, "regions")
    assert events(saved, "kernels") == events(clean, "kernels")


@given(
    st.lists(st.tuples(st.text(), st.integers(0, 2 * 10**18), st.integers(0, 10**13)), min_size=1)
)
def test_names_and_nanoseconds_survive_exactly(tmp_path_factory, expected):
    def microseconds(ns):
        return f"{ns // 1000}.{ns % 1000:03}"

    rows = (
        f'{{"ph": "X", "cat": "cpu_op", "name": {json.dumps(name)}, "pid": 1, "tid": 1,'
        f' "ts": {microseconds(start)}, "dur": {microseconds(length)}}}'
        for name, start, length in expected
    )
    path = tmp_path_factory.mktemp("exact") / "t.json"
    path.write_text(f'{{"traceEvents": [{",".join(rows)}]}}')
    assert events(load(path), "regions") == sorted((n, s, s + d) for n, s, d in expected)


def test_bytes_that_are_no_text_stay_visible(tmp_path):
    text = json.dumps(kineto_trace()).encode().replace(b"gemm", b"ge\xffmm")
    (tmp_path / "t.json").write_bytes(text)
    assert events(load(tmp_path / "t.json"), "kernels")[0][0] == "ge\\xffmm"


def test_what_kineto_writes_against_the_rules_of_json_is_read(tmp_path):
    text = json.dumps(kineto_trace()).replace('"bytes"', '"a": inf, "b": NaN, "bytes"')
    (tmp_path / "t.json").write_text(text.replace("Memcpy DtoH", "inf\tnan"))
    assert events(load(tmp_path / "t.json"), "copies") == [("inf\tnan", 80_000, 82_000)]


def test_rows_that_cannot_be_used_are_counted(tmp_path):
    trace = kineto_trace()
    trace["traceEvents"] += [7, kineto_event("cpu_op", "x", 5, -1), {"ph": "C", "name": "load"}]
    process = load(write_json(tmp_path / "t.json", trace))
    assert losses(process) == {"unusable_rows": 2, "unsupported_rows": 1}
    assert len(process.regions) == 5


_VALUES = st.recursive(
    st.none() | st.integers(-99, 99) | st.text('[]{}",\\x'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('[}"\\'), inner),
    max_leaves=30,
)


@given(st.lists(_VALUES, max_size=30), st.integers(1, 40))
def test_pieces_of_any_size_make_up_the_array(array, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "PIECE_BYTES", size)
        patch.setattr(json_stream, "_FIRST_LOOK_BYTES", size)
        stream = json_stream.JsonStream(io.BytesIO(json.dumps(array).encode()))
        assert [element for piece in stream.pieces() for element in json.loads(piece)] == array


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"traceEvents": [' + "[" * 10**6, "nests deeper than the limit of 100"),
        ('{"a":' * 10**5, "nests deeper than the limit of 100"),
        ('{"traceEvents": [{"name": "' + "x" * 10**6, "over the limit of 64.0 KiB"),
        ('{"traceEvents": []}', "holds no events"),
        ('{"traceEvents": []}{}', "expected the end of the file"),
    ],
    ids=range(5),
)
def test_refusals(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr(limits, "MAX_ITEM_BYTES", 1 << 16)
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(TraceError, match=cause):
        load(tmp_path / "t.json")


def test_a_gzip_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_CHECKED_FROM_BYTES", 1 << 20)
    (tmp_path / "t.gz").write_bytes(gzip.compress(b'{"traceEvents": [' + b" " * 30_000_000))
    with pytest.raises(TraceError, match="unpacks to over 500 times"):
        load(tmp_path / "t.gz")
