"""XLA's own format, HOST.xplane.pb: one protobuf message for one process."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from gputap.importers import limits
from gputap.importers.builder import integer
from gputap.importers.files import UnreadableError, open_bytes
from gputap.importers.output import Output
from gputap.importers.xla.events import DROPPED, PRODUCER, STATS, XlaProcess
from gputap.importers.xla.xspace import space_class
from gputap.model import decode_text, format_size
from gputap.store.writer import Machine

_PLANE_STATS = ("process_id", "profile_start_time", "gpu_device_name")


def convert(path: Path, output: Output) -> None:
    space = _read(path)
    with output.process(PRODUCER) as builder:
        process, products = XlaProcess(builder), {}
        for plane in space.planes:
            name, stat_names = decode_text(plane.name), _names(plane.stat_metadata)
            _add_events(process, plane, stat_names)
            facts = _stats(plane.stats, stat_names, _PLANE_STATS)
            builder.pid = max(integer(facts.get("process_id")), builder.pid)
            if "profile_start_time" in facts:
                builder.writer.metadata["realtime_offset_ns"] = integer(facts["profile_start_time"])
            if "gpu_device_name" in facts:
                products[integer(name.rpartition(":")[2])] = str(facts["gpu_device_name"])
        process.finish()
        process.timeline.devices.name_all(products)
        builder.machine = Machine(decode_text(space.hostnames[0]) if space.hostnames else "")
        for text in map(decode_text, (*space.errors, *space.warnings)):
            if "dropped" in text.lower():
                builder.writer.lose(DROPPED, 1, text)
            else:
                builder.writer.note("import", f"XLA's profiler reported: {text}")


def _read(path: Path) -> Any:
    with open_bytes(path) as file:
        content = bytearray()
        while piece := file.read(1 << 24):
            content += piece
            if len(content) > limits.MAX_PROTOBUF_BYTES:
                limit = format_size(limits.MAX_PROTOBUF_BYTES)
                raise UnreadableError(f"it is over protobuf's limit of {limit}")
        try:
            return space_class().FromString(memoryview(content))
        except DecodeError as error:
            raise UnreadableError("its protobuf data is truncated or damaged") from error


def _add_events(process: XlaProcess, plane: Any, stat_names: Mapping[int, str]) -> None:
    plane_name, event_names = decode_text(plane.name), _names(plane.event_metadata)
    for line in plane.lines:
        # The Chrome trace cuts a thread's id in the same way.
        line_name, tid, base = decode_text(line.name), line.id & 0xFFFFFFFF, line.timestamp_ns
        for event in line.events:
            start = base + event.offset_ps // 1000
            times = start, start + event.duration_ps // 1000
            stats = _stats(event.stats, stat_names, STATS)
            name = event_names.get(event.metadata_id, "")
            process.add(plane_name, line_name, tid, name, times, stats)


def _names(entries: Iterable[Any]) -> dict[int, str]:
    return {entry.key: decode_text(entry.value.name) for entry in entries}


def _stats(
    stats: Iterable[Any], names: Mapping[int, str], wanted: Collection[str]
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for stat in stats:
        if (name := names.get(stat.metadata_id)) in wanted:
            # A string that many events share is kept as the name of a stat.
            text = names.get(stat.ref_value) if stat.ref_value else decode_text(stat.str_value)
            found[str(name)] = text or stat.uint64_value or stat.int64_value
    return found
