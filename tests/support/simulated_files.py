"""Writes a simulation as our recorder would, or as rocprofv3 would."""

from gputap.store.reader import read_database
from gputap.store.writer import Machine, create_database

_SYNC_KINDS = {
    "EventRecord": "event_record",
    "StreamWaitEvent": "stream_wait",
    "EventSynchronize": "event_sync",
    "StreamSynchronize": "stream_sync",
    "DeviceSynchronize": "device_sync",
}
_CALLERS_VARIABLE = 0x7FFC0000
_INNER = 1_000_000


def write_simulation(simulation, path, dialect, since=0, sync_ids=True):
    """Returns the process, without what began before `since`. `dialect` is cuda or rocprofv3.

    `sync_ids` is the recorder's option of that name.
    """
    is_ours = dialect == "cuda"
    calls = [call for call in simulation.calls if call.start >= since]
    ranges = [span for span in simulation.ranges if span[2] >= since]

    def row(stream):
        return (
            stream and (stream.id + 10 if stream.id else stream.gpu + 1) if is_ours else stream.id
        )

    with create_database(path) as writer:
        _describe(writer, simulation, row, is_ours)
        prefix, outer = ("cuda", "CUDA_RUNTIME_API") if is_ours else ("hip", "HIP_RUNTIME_API_EXT")
        spans = [(prefix + call.name, call.thread, call.start, call.end) for call in calls]
        events = _add_regions(writer, outer, spans, [call.id for call in calls])
        if not is_ours:
            spans = [
                ("hsa_signal_store_screlease", c.thread, c.start + 1, c.end - 1) for c in calls
            ]
            _add_regions(writer, "HSA_CORE_API", spans, [call.id + _INNER for call in calls])
        _add_regions(writer, "MARKER_CORE_RANGE_API", ranges, [0] * len(ranges))
        writer.insert_rows(
            "rocpd_arg",
            [
                {"event_id": event, "position": 0, "type": "", "name": name, "value": value}
                for event, call in zip(events, calls, strict=True)
                for name, value in _arguments(call, is_ours).items()
            ],
        )
        work = [work for work in simulation.work if work.start >= since]
        _add_work(writer, work, row, 0 if is_ours else _INNER)
        if is_ours:
            captured = [e for e, call in zip(events, calls, strict=True) if call.is_captured]
            writer.insert("gputap_call", id=captured, is_captured=1)
        if is_ours and sync_ids:
            told = [call for call in calls if call.name in _SYNC_KINDS and not call.is_captured]
            writer.insert_rows("gputap_sync", [_sync_record(call, row) for call in told])
    return read_database(path)[0]


def _describe(writer, simulation, row, is_ours):
    writer.describe_process(Machine("host"), 100)
    writer.insert("rocpd_info_thread", id=range(8), tid=range(100, 108))
    writer.insert(
        "rocpd_info_agent", id=[0, 1, 2], type=["CPU", "GPU", "GPU"], type_index=[0, 0, 1]
    )
    writer.insert("rocpd_info_queue", id=0)
    writer.insert("rocpd_info_code_object", id=0)
    writer.insert("rocpd_info_stream", id=sorted(set(map(row, simulation.all_streams))))
    if is_ours and simulation.is_traced:
        writer.metadata["source"] = "run"
    if is_ours:
        described = [
            {"id": row(s), "agent_id": s.gpu + 1, "handle": s.handle, "kind": s.kind}
            for s in simulation.all_streams
        ]
        writer.insert_rows("gputap_stream", described)


def _add_regions(writer, category, spans, ids):
    events = writer.add_events(len(spans), category_id=writer.string(category), stack_id=ids)
    names, threads, starts, ends = ([span[i] for span in spans] for i in range(4))
    times = {"start": starts, "end": ends}
    writer.insert(
        "rocpd_region", event_id=events, name_id=writer.strings(names), tid=threads, **times
    )
    return events.tolist()


def _arguments(call, is_ours):
    arguments = {name: str(value) for name, value in call.arguments.items()}
    for name, item in (("stream", call.stream), ("event", call.event)):
        if item and "Create" in call.name:
            shown = "pStream" if is_ours and name == "stream" else name
            arguments[shown] = hex(item.handle if is_ours else _CALLERS_VARIABLE)
        elif item:
            arguments[name] = hex(item.handle) if item.handle else "0"
    if "device" in arguments and not is_ours:
        arguments["deviceId"] = arguments.pop("device")
    return arguments


def _add_work(writer, work, row, id_offset):
    """With HSA tracing on, rocprofv3 gives work the id of the innermost call."""
    symbols = {name: number for number, name in enumerate(sorted({w.name for w in work}))}
    names = {"id": list(symbols.values()), "display_name": list(symbols)}
    writer.insert("rocpd_info_kernel_symbol", code_object_id=0, **names)
    events = writer.add_events(len(work), stack_id=[w.call.id + id_offset for w in work]).tolist()
    shape = {f"{kind}_size_{axis}": 1 for kind in ("grid", "workgroup") for axis in "xyz"}
    kernels, copies = [], []
    for event, w in zip(events, work, strict=True):
        common = {"event_id": event, "start": w.start, "end": w.end, "stream_id": row(w.stream)}
        if w.is_copy:
            sides = {"src_agent_id": w.stream.gpu + 1, "dst_agent_id": 0}
            copies.append({**common, **sides, "name_id": writer.string(w.name), "size": 8})
        else:
            ids = {"kernel_id": symbols[w.name], "dispatch_id": event, "queue_id": 0}
            kernels.append({**common, **shape, **ids, "agent_id": w.stream.gpu + 1})
    writer.insert_rows("rocpd_kernel_dispatch", kernels)
    writer.insert_rows("rocpd_memory_copy", copies)


def _sync_record(call, row):
    record = call if call.name == "EventRecord" else call.record
    return {
        "stack_id": call.id,
        "kind": _SYNC_KINDS[call.name],
        "agent_id": (call.stream or call).gpu + 1,
        "stream_id": row(call.stream),
        "gpu_event": call.event and call.event.id,
        "sync_id": record and 5000 + record.id,
    }
