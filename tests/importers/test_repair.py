"""Traces that are not quite JSON, as their writers leave them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gputap.importers.chrome import repair
from support.cases import case
from support.foreign import events, kineto_trace, load, losses, write_json


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("empty", "record_param_comms"),
        ("na", "record_param_comms"),
        ("quotes", 'say "hi" now'),
        ("backslash", r"C:\Users\me\a.py(3): f"),
        ("byte", "a\\xff\x01b"),
    ],
)
def test_what_kineto_leaves_unescaped(tmp_path, file, name):
    process = load(case("empty-json-value", tmp_path) / f"{file}.json")
    assert events(process, "kernels") == [("gemm", 1_000_015_000, 1_000_115_000)]
    assert name in [name for name, *_ in events(process, "regions")]
    assert losses(process) == {}


@settings(max_examples=20)
@given(st.text("ab\\\"[]{(' ", min_size=1), st.sampled_from([None, 2]), st.integers(1, 300))
def test_any_unescaped_name_survives(tmp_path_factory, text, indent, piece_bytes):
    name, path = f'x"y{text}', tmp_path_factory.mktemp("repair") / "t.json"
    path.write_text(json.dumps(kineto_trace(), indent=indent).replace("gemm", name))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repair, "PIECE_BYTES", piece_bytes)
        process = load(path)
    assert (events(process, "kernels"), len(process.regions)) == ([(name, 30_500, 70_501)], 5)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("}]}", "},]}"),
        ("}]}", '}], "traceName": "C:\\Users\\me\\"}'),
        ('"world_size": 8', '"world_size": 8, "pg_desc": , "backend": nccl'),
        ('{"Input Dims"', '{, "Input Dims"'),
        ('"bytes": 64', '"note": , "bytes": 64'),
    ],
)
def test_faults_anywhere_in_the_file(tmp_path, good, bad):
    clean = load(write_json(tmp_path / "t.json", kineto_trace()))
    (tmp_path / "bad.json").write_text(json.dumps(kineto_trace()).replace(good, bad))
    process = load(tmp_path / "bad.json")
    assert (process.info.rank, losses(process)) == (3, {})
    for table in ("regions", "kernels", "copies"):
        assert events(process, table) == events(clean, table)


@pytest.mark.parametrize("place", [0, 2, -1])
def test_an_event_beyond_repair_is_counted(tmp_path, place):
    trace = kineto_trace()
    trace["traceEvents"][place]["args"]["Concrete Inputs"] = ["VALUE"]
    (tmp_path / "t.json").write_text(json.dumps(trace).replace("VALUE", 'a"b'))
    process = load(tmp_path / "t.json")
    assert (len(process.kernels), losses(process)) == (1, {"unusable_rows": 1})
    assert process.info.rank == 3
