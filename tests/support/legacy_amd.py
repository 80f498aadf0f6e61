"""One small run, as each of AMD's tools before rocprofv3 writes it."""

from support.cases import track_name
from support.foreign import T0, write_tables

KERNEL = "scale(float*, int)"


def rocprof_rows():
    header = (
        "Index KernelName gpu-id queue-id pid tid grd wgr lds arch_vgpr sig SQ_WAVES TCC_HIT[0]"
    )
    return [
        [*header.split(), "DispatchNs", "BeginNs", "EndNs", "CompleteNs"],
        *(
            [i, f"{KERNEL} [clone .kd]", 2, 1, 50, 51, 1024, 256, 0, 8, "0x0", 16, 0.5 + i]
            + [T0 + 10_000 * i + ns for ns in (0, 1001, 9002, 9500)]
            for i in range(2)
        ),
    ]


def rocprof_json():
    """With --sys-trace, in which both HIP and HSA report the kernel."""

    def event(name, pid, tid, start, end, **more):
        args = {"BeginNs": T0 + start, "EndNs": T0 + end, "pid": 50, "tid": 51, **more}
        times = {"ts": str((T0 + start) // 1000), "dur": str((end - start) // 1000)}
        place = {"ph": "X", "name": name, "pid": pid, "tid": tid}
        return place | times | {"args": {key: str(value) for key, value in args.items()}}

    def flow(phase, pid, tid, time):
        return {"ph": phase, "id": 1, "pid": pid, "tid": tid, "ts": (T0 + time) // 1000}

    tracks = {0: "Markers and Ranges", 1: "COPY", 2: "CPU HIP API", 8: "GPU2", 520: "GPU Barriers2"}
    events = [
        {},
        *(track_name("process_name", name, pid) for pid, name in tracks.items()),
        event("step", 0, 51, 0, 90_000),
        event("hipLaunchKernel", 2, 51, 10_000, 16_000),
        event("hipDeviceSynchronize", 2, 51, 16_500, 80_000),
        event(KERNEL, 8, 1, 20_001, 70_002, **{"dev-id": 2, "stream-id": 1}),
        event(KERNEL, 8, 51, 20_001, 70_002, **{"gpu-id": 2, "queue-id": 0}),
        event("<barrier packet>", 520, 1, 70_100, 70_200),
        event("CopyDeviceToHost", 1, 1, 81_000, 85_000, **{"dev-id": 2, "stream-id": 1}),
        flow("s", 2, 51, 13_000),
        flow("t", 8, 1, 20_001),
    ]
    return {"traceEvents": events, "otherData": {}}


def rpd_json():
    def event(name, pid, tid, ts, dur, desc=""):
        times = {"ts": str(ts), "dur": str(dur), "ph": "X", "args": {"desc": desc}}
        return {"pid": str(pid), "tid": str(tid), "name": name, **times}

    return [
        {},
        track_name("process_name", "GPU2", "2"),
        event(KERNEL, 2, 0, 20.001, 50.001, "KernelExecution"),
        event("CopyDeviceToHost", 2, 0, 81, 4, "CopyDeviceToHost"),
        event("step", 2, 0, 19, 52, "UserMarker frame: 1 ops"),
        event("step", 50, 51, 1, 89, "step"),
        event("hipLaunchKernel", 50, 51, 10, 6),
        {"pid": "50", "tid": "51", "ts": "14", "id": "1", "ph": "s"},
        {"pid": "2", "tid": "0", "ts": "20.001", "id": "1", "ph": "f"},
        {"pid": "2", "name": "QueueDepth", "ph": "C", "ts": 14, "args": {"depth": 1}},
    ]


def write_rpd(path, version=3):
    strings = ["", "UserMarker", "hipExtModuleLaunchKernel", "hipLaunchKernel", "hipMemcpy", KERNEL]
    strings += ["KernelExecution", "CopyDeviceToHost", "OpTable::writeRows", "step"]
    code = {text: row for row, text in enumerate(strings, 1)}
    sizes = "gridX gridY gridZ workgroupX workgroupY workgroupZ"
    tables = {
        "rocpd_metadata tag value": [("schema_version", str(version))],
        "rocpd_string id string": list(enumerate(strings, 1)),
        "rocpd_api id pid tid start end apiName_id args_id": [
            (1, 50, 51, 1, 90, code["UserMarker"], code["step"] if version == 2 else 2),
            (2, 50, 51, 10, 16, code["hipExtModuleLaunchKernel"], 1),
            (3, 50, 51, 17, 88, code["hipMemcpy"], 1),
            (4, 60, 60, 11, 15, code["hipLaunchKernel"], 1),
            (5, 50, 52, 91, 99, code["OpTable::writeRows"], 1),
        ],
        "rocpd_op id gpuId queueId start end description_id opType_id": [
            (1, 2, 0, 20, 70, code[KERNEL], code["KernelExecution"]),
            (2, 2, 0, 81, 85, code[""], code["CopyDeviceToHost"]),
            (3, 3, 0, 21, 61, code[""], code["KernelExecution"]),
        ],
        "rocpd_api_ops api_id op_id": [(2, 1), (3, 2), (4, 3)],
        f"rocpd_kernelapi api_ptr_id kernelName_id {sizes}": [
            (2, code[KERNEL], 1024, 1, 1, 256, 1, 1),
            (4, code[KERNEL], 4, 1, 1, 256, 1, 1),
        ],
        "rocpd_copyapi api_ptr_id size": [(3, 64)],
        "rocpd_monitor start end value": [(1, 99, "800")],
    }
    if version >= 3:
        tables["rocpd_ustring id string"] = [(1, ""), (2, "step")]
    return write_tables(path, tables)
