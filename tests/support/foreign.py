"""Small traces in the formats of other profilers."""

import csv
import io
import json
import sqlite3
from contextlib import closing

from gputap.importers.inputs import open_inputs

T0 = 1_987_779_595_252_841


def load(*inputs):
    (process,) = open_inputs(inputs)
    return process


def events(process, table):
    """Sorted (name, start, end) of `regions`, `kernels` or `copies`."""
    rows = getattr(process, table)
    names = (process.names[code] for code in rows.name)
    return sorted(zip(names, rows.start.tolist(), rows.end.tolist(), strict=True))


def losses(process):
    return {loss.name: loss.count for loss in process.losses}


def csv_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"quoting": csv.QUOTE_NONNUMERIC, **dialect}).writerows(rows)
    return text.getvalue()


def kernel_rows(kernels=(("scale<float, 2>", T0, T0 + 1234), ("sum", T0 + 2001, T0 + 2507))):
    header = "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Name Correlation_Id"
    return [[*header.split(), "Start_Timestamp", "End_Timestamp", "Grid_Size_X"]] + [
        ["KERNEL_DISPATCH", "Agent 1", 1, 3, 77, i, name, i, start, end, 1024]
        for i, (name, start, end) in enumerate(kernels, 1)
    ]


def kineto_event(category, name, ts, dur, pid=9, tid=9, **args):
    times = {"ts": ts, "dur": dur}
    return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, **times, "args": args}


def kineto_trace():
    where = {"device": 0, "stream": 7}
    return {
        "distributedInfo": {"rank": 3, "world_size": 8},
        "deviceProperties": [{"id": 0, "name": "A GPU"}],
        "traceEvents": [
            kineto_event("user_annotation", "step", 10, 90),
            kineto_event("python_function", "train.py(8): main", 11, 80),
            kineto_event("cpu_op", "aten::mm", 12, 20, **{"Input Dims": [[2, 3], [3, 4]]}),
            kineto_event("kernel", "gemm", 30.5, 40.001, 0, 7, correlation=5, **where),
            kineto_event("cuda_runtime", "cudaLaunchKernel", 14, 6, correlation=5),
            kineto_event("cuda_runtime", "cudaStreamSynchronize", 40, 35, correlation=6),
            kineto_event("cuda_sync", "Stream Sync", 41, 33, 0, 7, correlation=6, **where),
            kineto_event("gpu_memcpy", "Memcpy DtoH", 80, 2, 0, 7, bytes=64, **where),
        ],
    }


def rocprofv3_json():
    def record(kind, operation, correlation, start, end, **more):
        times = {"start_timestamp": T0 + start, "end_timestamp": T0 + end, "thread_id": 77}
        link = {"correlation_id": {"internal": correlation}}
        return {"kind": kind, "operation": operation, **times, **link, **more}

    gpu, cpu = {"handle": 501}, {"handle": 500}
    info = {"agent_id": gpu, "queue_id": {"handle": 1}, "kernel_id": 4, "dispatch_id": 1}
    kernel = record(3, 0, 2, 30, 70, dispatch_info=info, stream_id={"handle": 3})
    argument = {"type": "ihipStream_t*", "name": "stream", "value": "0x10"}

    def sample(code_object, index):
        pc = {"code_object_id": code_object, "code_object_offset": 16}
        return {"record": {"pc": pc, "dispatch_id": 1, "timestamp": T0 + 40}, "inst_index": index}

    process = {
        "metadata": {"pid": 77, "node": {"hostname": "node1"}, "command": ["./app", "3"]},
        "agents": [{"id": cpu, "type": 1}, {"id": gpu, "type": 2, "product_name": "A GPU"}],
        "counters": [{"id": {"handle": 8}, "name": "SQ_WAVES"}],
        "strings": {
            "buffer_records": [
                {"kind": "HIP_RUNTIME_API_EXT", "operations": ["hipFree", "hipLaunchKernel"]},
                {"kind": "MARKER_CORE_RANGE_API", "operations": ["roctxThreadRangeA"]},
                {"kind": "MEMORY_COPY", "operations": ["MEMORY_COPY_HOST_TO_DEVICE"]},
            ],
            "marker_api": [{"key": 1, "value": "step"}],
            "pc_sample_instructions": ["s_waitcnt vmcnt(0)"],
            "pc_sample_comments": ["a.hip:12"],
        },
        "kernel_symbols": [{"kernel_id": 4, "formatted_kernel_name": "scale(float*)"}],
        "callback_records": {
            "counter_collection": [
                {"dispatch_data": kernel, "records": [{"counter_id": {"handle": 8}, "value": 6}]}
            ]
        },
        "buffer_records": {
            "kernel_dispatch": [kernel],
            "hip_api": [record(0, 1, 2, 10, 20, args=[argument])],
            "marker_api": [record(1, 0, 1, 0, 99)],
            "memory_copy": [record(2, 0, 3, 1, 5, src_agent_id=cpu, dst_agent_id=gpu, bytes=64)],
            "kfd": [{}],
            "pc_sample_host_trap": [sample(2, 0), sample(2, 0), sample(0, -1)],
        },
    }
    return {"rocprofiler-sdk-tool": [process]}


def write_json(path, document, **options):
    path.write_text(json.dumps(document, **options))
    return path


def write_nsight(path):
    one, two = ((1 << 48) + (pid << 24) for pid in (100, 200))
    names = ["cudaLaunchKernel_ptsz_v7000", "cuStreamSynchronize", "scale(float*)", "load"]
    work = "start end deviceId streamId correlationId globalPid"
    tables = {
        "StringIds id value": list(enumerate(names)),
        "CUPTI_ACTIVITY_KIND_RUNTIME start end globalTid correlationId nameId": [
            (10, 20, one + 101, 1, 0),
            (25, 80, one + 101, 2, 1),
            (11, 21, two + 200, 1, 0),
        ],
        f"CUPTI_ACTIVITY_KIND_KERNEL {work} demangledName gridX blockX": [
            (30, 70, 0, 7, 1, one, 2, 4, 32),
            (31, 61, 1, 7, 1, two, 2, 4, 32),
        ],
        f"CUPTI_ACTIVITY_KIND_MEMCPY {work} bytes copyKind": [(81, 85, 0, 7, 3, one, 64, 2)],
        f"CUPTI_ACTIVITY_KIND_GRAPH_TRACE {work} graphId contextId": [(70, 90, 1, 7, 4, two, 5, 2)],
        f"CUPTI_ACTIVITY_KIND_SYNCHRONIZATION {work} syncType contextId": [
            (26, 79, 0, 7, 2, one, 3, 1),
            (91, 92, 0, 7, 5, two, 3, 2),
        ],
        "NVTX_EVENTS start end eventType text textId globalTid": [
            (5, 9, 59, None, 3, one + 101),
            (6, None, 34, "a mark", None, one + 101),
            (9, None, 59, "never ended", None, one + 101),
            (1, None, 75, "a domain", None, one + 101),
        ],
        "TARGET_INFO_CUDA_STREAM streamId processId flag": [(7, 100, 3)],
        "SCHED_EVENTS start cpu": [(1, 0), (2, 0)],
    }
    return write_tables(path, tables)


def write_tables(path, tables):
    """Each key is a table's name, and then its columns."""
    with closing(sqlite3.connect(path)) as connection, connection:
        for title, rows in tables.items():
            table, *columns = title.split()
            connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            marks = ", ".join("?" * len(columns))
            connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
    return path
