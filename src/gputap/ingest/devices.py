"""The rows that GPU work refers to: agents, streams, queues, code objects and kernel symbols."""

import json
from collections.abc import Collection
from typing import Any

import numpy as np

from gputap._native.sqlite import Ints
from gputap.ingest.context import Context
from gputap.model import NULL
from gputap.spool.records import constant
from gputap.symbols.demangle import demangle

HOST_ROW = 0
UNKNOWN_CODE_OBJECT = 0
_STREAM_KINDS = {"Legacy": "legacy", "Blocking": "blocking", "NonBlocking": "non_blocking"}


class Devices:
    """A GPU's row is its number plus one. Streams and queues keep their numbers."""

    def __init__(self, context: Context, earlier_gpus: Collection[int] = ()) -> None:
        self._context = context
        self._used_earlier = {device + 1 for device in earlier_gpus}
        self._devices = {r["device"]: r for r in context.definitions.rows("Device").dicts()}
        self._streams: dict[int, dict[str, int]] = {}
        self._queues: set[int] = set()
        self._symbols: dict[tuple[str, int], int] = {}
        self._known_streams: dict[int, dict[str, int]] = {}
        for row in context.definitions.rows("Stream").dicts():
            known = self._known_streams.setdefault(row["stream"], {})
            known.update({name: value for name, value in row.items() if value or name == "device"})

    def agents(self, devices: Ints) -> Ints:
        is_host = devices == constant("NoDevice")
        for device in np.unique(devices[~is_host]).tolist():
            self._devices.setdefault(device, {})
        return np.where(is_host, HOST_ROW, devices + 1)

    def streams(self, streams: Ints, agents: Ints, handles: Ints | None = None) -> Ints:
        """Where `handles` is not NULL, it is what the program calls the stream."""
        is_known = streams != constant("NoStream")
        for stream, row in zip(*np.unique(streams, return_index=True), strict=True):
            if is_known[row]:
                known = self._streams.setdefault(int(stream), {})
                if agents[row] > HOST_ROW:
                    known.setdefault("agent_id", int(agents[row]))
        if handles is not None:
            rows = np.flatnonzero(is_known & (handles != NULL))
            for row in rows[np.unique(streams[rows], return_index=True)[1]].tolist():
                self._streams[int(streams[row])].setdefault("handle", int(handles[row]))
        return np.where(is_known, streams, NULL)

    def queues(self, queues: Ints) -> Ints:
        self._queues.update(np.unique(queues).tolist())
        return queues

    def symbol(self, name: int, registers: int) -> int:
        key = (self._context.texts[name] or "(name lost)", registers)
        return self._symbols.setdefault(key, len(self._symbols) + 1)

    def finish(self) -> None:
        writer = self._context.writer
        host = {"id": HOST_ROW, "type": "CPU", "type_index": 0, "name": "CPU"}
        gpus = [self._gpu(device, row) for device, row in sorted(self._devices.items())]
        for agent in (host, *gpus):
            index: Any = agent["id"]
            writer.insert("rocpd_info_agent", absolute_index=index, logical_index=index, **agent)
        details = {row: text for row, text in self._details().items() if text}
        writer.insert("gputap_agent", id=list(details), details=list(details.values()))
        for kind, rows in (("Stream", sorted(self._streams)), ("Queue", sorted(self._queues))):
            writer.insert(f"rocpd_info_{kind.lower()}", id=rows, name=[f"{kind} {r}" for r in rows])
        writer.insert_rows("gputap_stream", [self._stream(row) for row in sorted(self._streams)])
        if self._symbols:
            writer.insert("rocpd_info_code_object", id=UNKNOWN_CODE_OBJECT)
            writer.insert(
                "rocpd_info_kernel_symbol",
                id=list(self._symbols.values()),
                code_object_id=UNKNOWN_CODE_OBJECT,
                kernel_name=[name for name, _ in self._symbols],
                display_name=[demangle(name.removesuffix(".kd")) for name, _ in self._symbols],
                arch_vgpr_count=[registers or None for _, registers in self._symbols],
            )

    def architectures(self) -> set[str]:
        return {self._context.texts[row.get("architecture", 0)] for row in self._devices.values()}

    def used(self) -> set[int]:
        """The rows of the GPUs that were given work."""
        streams = self._streams.values()
        return self._used_earlier | {
            stream["agent_id"] for stream in streams if "agent_id" in stream
        }

    def uuids(self) -> dict[str, int]:
        """Each GPU's row, by its UUID."""
        details = self._details()
        return {json.loads(text or "{}").get("uuid", ""): row for row, text in details.items()}

    def _details(self) -> dict[int, str]:
        texts = self._context.texts
        return {n + 1: texts[row.get("details", 0)] for n, row in self._devices.items()}

    def _gpu(self, device: int, row: dict[str, int]) -> dict[str, Any]:
        def text(field: str) -> str | None:
            return self._context.texts[row.get(field, 0)] or None

        return {
            "id": device + 1,
            "type": "GPU",
            "type_index": device,
            "name": text("architecture") or "GPU",
            "model_name": text("architecture"),
            "product_name": text("product"),
            "vendor_name": text("vendor"),
        }

    def _stream(self, stream: int) -> dict[str, Any]:
        seen, reported = self._streams[stream], self._known_streams.get(stream, {})
        kinds = {constant(f"Stream.{name}"): kind for name, kind in _STREAM_KINDS.items()}
        return {
            "id": stream,
            "agent_id": seen.get("agent_id"),
            "context": reported.get("context"),
            "handle": reported.get("handle", seen.get("handle")),
            "kind": kinds.get(reported.get("type", 0)),
            "priority": reported.get("priority", 0) if reported else None,
        }
