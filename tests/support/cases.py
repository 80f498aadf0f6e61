"""Small made-up traces, each with one trait of real ones that is easy to get wrong.

`case("watchdog-poll", tmp_path)` writes one and returns its folder. Times in PyTorch's format
are microseconds, and in Nsight's nanoseconds.
"""

import json
import sqlite3
from contextlib import closing

T = 1_000_000
MS = 1_000_000
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
CASES = {}


def case(name, parent):
    folder = parent / name
    folder.mkdir(parents=True, exist_ok=True)
    CASES[name](folder)
    return folder


def _case(write):
    CASES[write.__name__.replace("_", "-")] = write
    return write


def span(cat, name, ts, dur, pid=100, tid=100, **args):
    times = {"ts": ts, "dur": dur}
    return {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, **times, "args": args}


def annotation(name, ts, dur, **more):
    return span("user_annotation", name, ts, dur, **more)


def call(name, ts, dur, correlation, **more):
    return span("cuda_runtime", name, ts, dur, correlation=correlation, **more)


def launch(ts, correlation, **more):
    return call("cudaLaunchKernel", ts, 5, correlation, **more)


def kernel(name, ts, dur, correlation, device=0, stream=7, cat="kernel", **more):
    more = {"device": device, "stream": stream, "correlation": correlation, **more}
    return span(cat, name, ts, dur, pid=device, tid=stream, **more)


def track_name(kind, name, pid, **more):
    return {"ph": "M", "pid": pid, "name": kind, "args": {"name": name}, **more}


def save(path, events, **header):
    """Writes a PyTorch trace."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"schemaVersion": 1, **header, "traceEvents": events}, indent=0))
    return path


def rank_events(rank, collective=ALL_REDUCE, start=T, late_rank=1):
    """20 steps. The late rank spends 3 ms more in `load` before each all-reduce."""
    events, thread = [], {"pid": 100 + rank, "tid": 100 + rank}
    delay = 3000 if rank == late_rank else 0
    for i in range(20):
        t = start + i * 10_000
        events += [
            annotation("load", t, 1000 + delay, **thread),
            launch(t + 1000 + delay, 3 * i + 1, **thread),
            kernel("gemm", t + 1010 + delay, 4000, 3 * i + 1, device=rank),
            launch(t + 1020 + delay, 3 * i + 2, **thread),
            kernel(collective, t + 5012 + delay, 3500 - delay, 3 * i + 2, device=rank),
            call("cudaDeviceSynchronize", t + 1030 + delay, 7490 - delay, 3 * i + 3, **thread),
        ]
    return events


def rank_header(rank):
    return {"distributedInfo": {"rank": rank, "world_size": 4}}


def save_nsight(path, calls, kernels, copies=(), overhead_rows=0):
    """Calls and kernels are (name, start, end, correlation); copies are (kind, start, end)."""
    path.unlink(missing_ok=True)
    process, every_stream = 100 << 24, 0xFFFFFFFF
    work = "start, end, deviceId, contextId, streamId, correlationId, globalPid"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"""
            CREATE TABLE StringIds(id INTEGER PRIMARY KEY, value TEXT);
            CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId);
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL({work}, demangledName, shortName);
            CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY({work}, bytes, copyKind);
            CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION({work}, syncType, eventId);
            CREATE TABLE PROFILER_OVERHEAD(start, end, globalTid, nameId);
        """)

        def insert(table, *row):
            marks = ",".join("?" * len(row))
            return database.execute(f"INSERT INTO {table} VALUES ({marks})", row).lastrowid

        def string(text):
            return insert("StringIds", None, text)

        for name, start, end, correlation in calls:
            row = (start, end, process + 100, correlation, string(name))
            insert("CUPTI_ACTIVITY_KIND_RUNTIME", *row)
            if "DeviceSync" in name:
                row = (start, end, 0, 1, every_stream, correlation, process, 4, every_stream)
                insert("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", *row)
        for name, start, end, correlation in kernels:
            name_id = string(name)
            row = (start, end, 0, 1, 7, correlation, process, name_id, name_id)
            insert("CUPTI_ACTIVITY_KIND_KERNEL", *row)
        for kind, start, end in copies:
            insert("CUPTI_ACTIVITY_KIND_MEMCPY", start, end, 0, 0, 0, 0, process, 4096, kind)
        for i in range(overhead_rows):
            insert("PROFILER_OVERHEAD", i, i + 1, process + 101, string("profiler start"))
        database.commit()
    return path


@_case
def watchdog_poll(folder):
    """The host issues 20 x 10 ms of kernels at once, then waits for them."""
    events = []
    for i in range(20):
        events += [launch(T + i * 10, i + 1), kernel("gemm", T + 20 + i * 10_000, 9_998, i + 1)]
    events.append(call("cudaDeviceSynchronize", T + 300, 199_730, 50))
    save(folder / "without.json", events)
    # A second thread polls an event now and then, as NCCL's watchdog does.
    polls = [call("cudaEventQuery", T + 400 + i * 100_000, 3, 60 + i, tid=101) for i in range(3)]
    save(folder / "with.json", events + polls)


@_case
def host_spins_on_gpu(folder):
    """The host queues 20 ms of work and a notify kernel, then spins on pinned memory."""
    events = []
    for i in range(10):
        t = T + i * 20_100
        events += [
            launch(t, 2 * i + 1),
            kernel("gemm", t + 10, 20_000, 2 * i + 1),
            annotation("dispatch", t + 20, 20_070),
            launch(t + 25, 2 * i + 2),
            kernel("notify", t + 20_012, 60, 2 * i + 2),
        ]
    save(folder / "t.json", events)


@_case
def idle_without_finding(folder):
    """40 ranges with their own names, each leaving the GPU idle for 0.9 of its 1 ms."""
    events = []
    for i in range(40):
        t = T + i * 1000
        events += [
            annotation(f"layer {i}", t, 999),
            launch(t + 890, i + 1),
            kernel(f"k{i % 4}", t + 900, 95, i + 1),
        ]
    save(folder / "spread.json", events)
    save(
        folder / "tail.json",
        [annotation("save_results", T + 2000, 98_000), launch(T, 1), kernel("k", T + 10, 1000, 1)],
    )


@_case
def nsight_unified_memory(folder):
    calls = [
        ("cudaMallocManaged_v6000", 0, 1 * MS, 1),
        ("cudaLaunchKernel_v7000", 2 * MS, 2 * MS + 9000, 2),
        ("cudaDeviceSynchronize_v3020", 2 * MS + 20_000, 902 * MS + 30_000, 3),
        ("cudaFree_v3020", 1000 * MS, 1001 * MS, 4),
    ]
    kernels = [("add", 2 * MS + 15_000, 902 * MS, 2)]
    # Nsight exports page migrations with copyKind 11 and 12, and stream, context and correlation 0.
    to_gpu = [(11, (3 + 10 * i) * MS, (3 + 10 * i) * MS + 5000) for i in range(89)]
    to_host = [(12, (903 + 10 * i) * MS, (903 + 10 * i) * MS + 5000) for i in range(10)]
    save_nsight(folder / "with.sqlite", calls, kernels, to_gpu + to_host)
    save_nsight(folder / "without.sqlite", calls, kernels)


@_case
def nsight_false_loss(folder):
    calls, kernels = [("cudaLaunchKernel_v7000", 0, 9000, 1)], [("add", 15_000, MS, 1)]
    save_nsight(folder / "t.sqlite", calls, kernels, overhead_rows=6)


@_case
def zero_timestamp(folder):
    events = []
    for i in range(10):
        t = 1_700_000_000_000_000 + i * 1000
        events += [launch(t, i + 1), kernel("gemm", t + 10, 990, i + 1)]
    events[11].update(ts=0, dur=0)  # CUPTI could not time this one.
    save(folder / "t.json", events)


@_case
def impossible_duration(folder):
    """One in-order stream: a kernel every 1 ms, each busy for 0.3 ms."""
    events = []
    for i in range(100):
        events += [
            call("hipLaunchKernel", T + i * 1000, 5, i + 1),
            kernel("scale" if i == 3 else "attention", T + 10 + i * 1000, 300, i + 1),
        ]
    events[7]["dur"] = 95_000  # A late completion stamp: later kernels start and end inside it.
    save(folder / "t.json", events)


@_case
def launches_without_kernels(folder):
    """Every step launches a graph and waits 9.9 ms for it; two steps' kernels were recorded."""
    events = []
    for i in range(32):
        t = T + i * 10_000
        events += [
            annotation("decode", t, 9_990),
            call("hipGraphLaunch", t + 5, 20, 2 * i + 1),
            call("hipStreamSynchronize", t + 30, 9_950, 2 * i + 2),
        ]
        if i < 2:
            events += [kernel(f"layer{n}", t + 40 + n * 990, 988, 2 * i + 1) for n in range(10)]
    save(folder / "some.json", events)
    save(folder / "none.json", [launch(T + i * 100, i + 1) for i in range(50)])


@_case
def kernel_before_launch(folder):
    events = []
    for i in range(20):
        events += [
            call("cuLaunchKernelEx", T + i * 100, 8, i + 1),
            kernel("ncclDevKernel_SendRecv", T + i * 100 - 3, 20, i + 1),
        ]
    save(folder / "t.json", events)


@_case
def empty_json_value(folder):
    """Kineto writes names and values as they are, whether or not that is JSON."""
    collective = {"Collective name": "allreduce", "Process Group Description": "VALUE"}
    events = [
        span("cpu_op", "NAME", T, 20, **collective),
        launch(T + 5, 1),
        kernel("gemm", T + 15, 100, 1),
    ]
    whole = save(folder / "empty.json", events).read_bytes()
    for file, name, value in [
        ("empty.json", b"record_param_comms", b""),
        ("na.json", b"record_param_comms", b"N/A"),
        ("quotes.json", b'say "hi" now', b'"x"'),
        ("backslash.json", rb"C:\Users\me\a.py(3): f", b'"x"'),
        ("byte.json", b"a\xff\x01b", b'"x"'),
    ]:
        (folder / file).write_bytes(whole.replace(b'"VALUE"', value).replace(b"NAME", name))


@_case
def merged_ranks(folder):
    merged = []
    for rank in range(4):
        events = rank_events(rank)
        save(folder / "dir" / f"p-TP-{rank}.trace.json", events, **rank_header(rank))
        merged += [event | {"pid": f"[TP{rank:02}] {event['pid']}"} for event in events]
    save(folder / "dir" / "merged-p.trace.json", merged, **rank_header(0))


@_case
def repeat_cycles(folder):
    """schedule(repeat=2): two files for each rank. Rank 1 is late in both. No clock drifts."""
    for rank in range(4):
        for cycle in range(2):
            events = rank_events(rank, start=T + cycle * 5_000_000)
            events[1]["dur"] += (rank + cycle) % 2  # One microsecond of noise.
            path = folder / "dir" / f"host_{100 + rank}.{cycle}.pt.trace.json"
            save(path, events, **rank_header(rank))


@_case
def custom_allreduce(folder):
    name = "void vllm::cross_device_reduce_2stage<__nv_bfloat16, 4>(vllm::RankData*, int)"
    for rank in range(4):
        save(folder / "dir" / f"r{rank}.json", rank_events(rank, name), **rank_header(rank))


@_case
def jax_trace(folder):
    events = [
        track_name("process_name", "/device:GPU:0", 1),
        track_name("thread_name", "Stream #13(Compute)", 1, tid=13),
        track_name("process_name", "/host:CPU", 701),
        track_name("thread_name", "python", 701, tid=5),
    ]
    host = {"ph": "X", "pid": 701, "tid": 5, "name": "PjitFunction(step)"}
    gpu = {"ph": "X", "pid": 1, "tid": 13, "name": "gemm_fusion"}
    details = {"kernel_details": "regs:32 grid:8,1,1 block:128,1,1", "hlo_op": "dot.1"}
    for i in range(10):
        args = {"correlation_id": str(i + 1), **details}
        events += [
            host | {"ts": 100 + i * 1000, "dur": 20},
            gpu | {"ts": 130 + i * 1000, "dur": 950, "args": args},
        ]
    header = {"displayTimeUnit": "ns", "metadata": {"highres-ticks": True}}
    (folder / "t.trace.json").write_text(json.dumps(header | {"traceEvents": [*events, {}]}))


@_case
def cupti_range_kernels(folder):
    """With profiler_metrics=[...], Kineto gives kernels a category of their own."""
    events, rest = [], {"pid": 0, "tid": 0, "smsp__inst_executed": 5}
    for i in range(5):
        events += [
            launch(T + i * 1000, i + 1),
            span("cuda_profiler_range", "gemm", T + 10 + i * 1000, 900, **rest),
        ]
    save(folder / "t.json", events)


@_case
def autograd_profiler_json(folder):
    events, add = [], {"name": "add", "ph": "X", "args": {}}
    for i in range(4):
        events += [
            add | {"ts": 100.5 + i * 200, "dur": 20, "tid": 1, "pid": "CPU functions"},
            add | {"ts": 110.5 + i * 200, "dur": 150, "tid": 0, "pid": "CUDA functions"},
        ]
    (folder / "t.json").write_text(json.dumps(events))


@_case
def legacy_rocprof_json(folder):
    """rocprof v1 and rpd2tracing write times as strings."""
    events = [
        {},
        track_name("process_name", "CPU HIP API", 2),
        track_name("process_name", "GPU2", 8),
    ]
    host = {"ph": "X", "name": "hipLaunchKernel", "pid": 2, "tid": 55, "dur": "5", "args": {}}
    gpu = {"ph": "X", "pid": 8, "tid": 1, "dur": "150", "args": {"DurationNs": "150000"}}
    for i in range(4):
        events += [
            host | {"ts": str(T + i * 200)},
            gpu | {"name": f"k{i}(int*)", "ts": str(T + 10 + i * 200)},
        ]
    (folder / "results.json").write_text(json.dumps({"traceEvents": events}))
