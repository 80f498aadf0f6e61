"""The import slots of NCCL, cuBLAS and PyTorch's allocator, against stand-ins."""

from support.cli import GPUTAP, gputap, gputap_json
from support.database import only_database, sql
from support.paths import BUILT
from support.target import attached, wait_for

CALLS = "SELECT operation, sequence, count, bytes, peer FROM gputap_collective_call ORDER BY start"
KERNELS = "SELECT operation, sequence, size, bytes, communicator FROM gputap_collective ORDER BY id"


def test_collectives_are_numbered_and_joined_to_their_kernels(run):
    path = run(
        "open_client(), join(1, 0, 4), join(2, 1, 2), all_reduce(1, 10), all_gather(2, 3),"
        " all_reduce_twice(1, 5), send(1, 2, 3), begin_capture(21), all_reduce(2, 7),"
        " end_capture(21), replay(21), replay(21)"
    )
    assert sql(path, CALLS) == [
        ("AllReduce", 1, 10, 40, None),
        ("AllGather", 1, 3, 12, None),
        ("AllReduce", 2, 5, 20, None),
        ("AllReduce", 3, 5, 20, None),
        ("Send", 1, 2, 8, 3),
        ("AllReduce", 2, 7, 28, None),
    ]
    world, pair = "0xabcdef0012345601", "0xabcdef0012345602"
    assert sql(path, KERNELS) == [
        ("AllReduce", 1, 4, 40, world),
        ("AllGather", 1, 2, 12, pair),
        ("AllReduce", 2, 4, 40, world),
        ("Send", None, 4, 8, world),
        *[("AllReduce", None, 2, 28, pair)] * 2,
    ]
    communicators = sql(path, "SELECT name, rank, size FROM gputap_communicator")
    assert communicators == [(world, 0, 4), (pair, 1, 2)]


def test_after_a_late_attach_collectives_have_their_numbers_from_the_start(target, tmp_path):
    target.ask("open_client(), join(1, 2, 4), all_reduce(1, 1), all_gather(1, 1)")
    for name, first in (("first", 3), ("second", 6)):
        with attached(target.pid, tmp_path / name):
            target.ask("all_reduce(1, 10), all_gather(1, 3)")
        target.ask("all_reduce(1, 1)")
        found = sql(only_database(tmp_path / name), CALLS)
        assert found == [("AllReduce", first, 10, 40, None), ("AllGather", first + 1, 3, 12, None)]


def test_blocks_are_recorded_and_still_reported_to_pytorch(target, tmp_path):
    target.ask("open_client(), allocate(1, 8)")
    with attached(target.pid, tmp_path / "out"):
        target.ask("allocate(2, 4), free(1), allocate(3, 2**23)")
    target.ask("free(2)")
    assert target.ask("memory_reports()") == "5"
    path = only_database(tmp_path / "out")
    columns = "size, allocated, reserved, call_stack_id IS NOT NULL"
    blocks = sql(path, f"SELECT {columns} FROM gputap_tensor_allocation")
    assert blocks == [(4096, 12288, 12288, 1), (-8192, 4096, 12288, 0)]
    assert sql(path, f"SELECT {columns} FROM gputap_out_of_memory") == [(2**33, 4096, 12288, 1)]


def test_blas_calls_become_operators_with_their_shapes(run):
    path = run("open_client()\nassert products() == 11111")
    query = """SELECT name, shapes, types FROM regions JOIN gputap_operator o ON o.id = event_id
        JOIN gputap_operator_inputs i ON i.id = inputs_id ORDER BY start"""
    assert sql(path, query) == [
        ("cublasSgemm", "[[2,4],[4,3]]", '["float32","float32"]'),
        ("cublasGemmStridedBatchedEx", "[[10,5,7],[10,7,6]]", '["bfloat16","bfloat16"]'),
        ("cublasLtMatmul", "[[20,40],[40,30]]", '["float16","float16"]'),
    ]


def test_no_framework_hooks_nothing(run):
    script = "open_client(), join(1, 0, 2), all_reduce(1, 1), allocate(1, 1), products()"
    path = run(script, "--no-framework")
    for table in ("collective_call", "tensor_allocation", "operator"):
        assert sql(path, f"SELECT * FROM gputap_{table}") == []


def test_running_out_of_memory_saves_the_flight_recording_with_its_older_blocks(launch, tmp_path):
    out = tmp_path / "out"
    target = launch(*GPUTAP, "run", "-q", "-d", out, "--flight", "0.2s", "--")
    target.ask(f"start({str(tmp_path)!r}), open_client(), allocate(1, 8)")
    for _ in range(100):
        target.ask("launch(b'k', 0), __import__('time').sleep(0.01)")
    target.ask("allocate(2, 2**23)")
    (saved,) = wait_for(lambda: [p for p in out.glob("oom-*/**/*.db") if p.stat().st_size])
    error = gputap_json("memory", saved)["out_of_memory"]
    assert (error["requested_bytes"], error["holders"][0]["live_bytes"]) == (2**33, 8192)


def test_a_forked_child_does_not_inherit_the_loaders_lock(tmp_path):
    steps = ["libc10_client.so", "-", "libcupti.so.13", "fake_start"]
    done = gputap("run", "-q", "-d", tmp_path, "--", BUILT / "attach/fork_beside_worker", *steps)
    assert done.stdout == "0 hung\n"
