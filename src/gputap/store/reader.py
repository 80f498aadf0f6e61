"""One process of a trace, read the same way whichever rocpd dialect holds it."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints, Texts
from gputap.errors import TraceError
from gputap.model import MARKER_CATEGORY, NULL, Agent, Loss, Note, Process, Thread
from gputap.store.columns import Copies, Kernels, Regions, look_up
from gputap.store.stacks import Stacks
from gputap.store.tables import Tables, find_processes

_CATEGORY_WORDS = {
    "cuda": "cuda_api",
    "hip": "hip_api",
    "hsa": "hsa_api",
    "rccl": "rccl_api",
    "marker": MARKER_CATEGORY,
}


def normal_category(stored: str) -> str:
    """HIP_RUNTIME_API_EXT and rocm_hip_api are both hip_api."""
    name = stored.lower().removeprefix("rocm_")
    return _CATEGORY_WORDS.get(name.partition("_")[0], name) if "_api" in name else name


class ProcessTrace:
    """Each table is read when first asked for. Rows come in no particular order."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.stacks = Stacks(tables)
        self.names: list[str] = [""]
        self._codes = {"": 0}

    def code(self, name: str) -> int:
        """The index of `name` in `names`. Equal names have equal codes."""
        code = self._codes.setdefault(name, len(self.names))
        if code == len(self.names):
            self.names.append(name)
        return code

    def string_codes(self, string_ids: Ints) -> Ints:
        """Turns rocpd_string row ids into indices of `names`."""
        return look_up(*self._strings, string_ids, missing=0)

    def in_categories(self, regions: Regions, *categories: str) -> NDArray[np.bool_]:
        return np.isin(regions.category, [self.code(category) for category in categories])

    @cached_property
    def metadata(self) -> dict[str, str]:
        return {row["tag"]: row["value"] for row in self.tables.rows("gputap_metadata")}

    @cached_property
    def info(self) -> Process:
        processes, nodes = (self.tables.rows(f"rocpd_info_{t}") for t in ("process", "node"))
        if not processes:
            raise TraceError(f"{self.tables.path} describes no process")
        row = processes[0]
        return Process(
            guid=row["guid"],
            pid=row["pid"],
            ppid=row["ppid"],
            host=(nodes[0]["hostname"] if nodes else None) or "",
            command=row["command"] or "",
            start_ns=row["start"] or None,
            end_ns=row["end"] or None,
            rank=int(self.metadata["rank"]) if "rank" in self.metadata else None,
        )

    @cached_property
    def threads(self) -> dict[int, Thread]:
        return {
            r["id"]: Thread(r["id"], r["tid"], r["name"], r["start"] or None, r["end"] or None)
            for r in self.tables.rows("rocpd_info_thread")
        }

    @cached_property
    def agents(self) -> dict[int, Agent]:
        return {
            r["id"]: Agent(
                r["id"], r["type"], r["type_index"], r["product_name"] or r["name"] or ""
            )
            for r in self.tables.rows("rocpd_info_agent")
        }

    @cached_property
    def losses(self) -> list[Loss]:
        return [Loss(r["name"], r["count"], r["detail"]) for r in self.tables.rows("gputap_loss")]

    @cached_property
    def notes(self) -> list[Note]:
        return [Note(row["topic"], row["text"]) for row in self.tables.rows("gputap_note")]

    @cached_property
    def regions(self) -> Regions:
        event_id, name_id, thread, start, end = self.tables.integers(
            "rocpd_region", "event_id", "name_id", "tid", "start", "end"
        )
        ids, category_id, stack_id, parent = self._events
        stored, inverse = np.unique(
            self.string_codes(look_up(ids, category_id, event_id)), return_inverse=True
        )
        normal = np.array([self.code(normal_category(self.names[c])) for c in stored], np.int64)
        message = look_up(*self._marker_messages, event_id)
        return Regions(
            event_id=event_id,
            stack_id=look_up(ids, stack_id, event_id, missing=0),
            name=np.where(message != NULL, message, self.string_codes(name_id)),
            thread=thread,
            start=start,
            end=end,
            category=normal[inverse],
            parent_stack_id=look_up(ids, parent, event_id, missing=0),
        )

    @cached_property
    def kernels(self) -> Kernels:
        event_id, symbol, *rest = self.tables.integers(
            "rocpd_kernel_dispatch",
            *("event_id", "kernel_id", "tid", "start", "end"),
            *("agent_id", "stream_id", "queue_id", "dispatch_id"),
        )
        symbols = self.tables.rows("rocpd_info_kernel_symbol")
        shown = [(row["display_name"] or row["kernel_name"] or "") for row in symbols]
        codes = [self.code(n.removesuffix(" [clone .kd]").removesuffix(".kd")) for n in shown]
        ids = np.array([row["id"] for row in symbols], np.int64)
        name = look_up(ids, np.array(codes, np.int64), symbol, missing=0)
        return Kernels(event_id, self._stack_ids(event_id), name, *rest)

    @cached_property
    def copies(self) -> Copies:
        event_id, name_id, thread, start, end, source, target, *rest = self.tables.integers(
            "rocpd_memory_copy",
            *("event_id", "name_id", "tid", "start", "end", "src_agent_id", "dst_agent_id"),
            *("stream_id", "queue_id", "size"),
        )
        gpus = [agent.row for agent in self.agents.values() if agent.type == "GPU"]
        agent = np.where(np.isin(source, gpus), source, target)
        name = self.string_codes(name_id)
        return Copies(event_id, self._stack_ids(event_id), name, thread, start, end, agent, *rest)

    def arguments(self, names: Sequence[str]) -> Iterator[tuple[Ints, Texts, Texts]]:
        """Chunks of (event_id, name, value) for the arguments with these names."""
        listed = ", ".join("'" + name.replace("'", "''") + "'" for name in names)
        for chunk in self.tables.chunks(
            "rocpd_arg", {"event_id": "int", "name": "text", "value": "text"}, f"name IN ({listed})"
        ):
            yield chunk["event_id"], chunk["name"], chunk["value"]

    def _stack_ids(self, event_id: Ints) -> Ints:
        ids, _, stack_id, _ = self._events
        return look_up(ids, stack_id, event_id, missing=0)

    @cached_property
    def _events(self) -> list[Ints]:
        return self.tables.integers(
            "rocpd_event", "id", "category_id", "stack_id", "parent_stack_id"
        )

    @cached_property
    def _strings(self) -> tuple[Ints, Ints]:
        rows = self.tables.rows("rocpd_string")
        codes = [self.code(row["string"]) for row in rows]
        return np.array([row["id"] for row in rows], np.int64), np.array(codes, np.int64)

    @cached_property
    def _marker_messages(self) -> tuple[Ints, Ints]:
        """rocprofv3 names a range after the ROCTx function and keeps its text in the event."""
        rows = self.tables.rows(
            "rocpd_event", "extdata LIKE '%\"message\"%' AND json_valid(extdata)"
        )
        codes = [self.code(str(json.loads(row["extdata"]).get("message"))) for row in rows]
        return np.array([row["id"] for row in rows], np.int64), np.array(codes, np.int64)


def read_database(path: Path) -> list[ProcessTrace]:
    return [ProcessTrace(tables) for tables in find_processes(path)]
