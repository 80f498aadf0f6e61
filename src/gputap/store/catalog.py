"""What a process's events refer to: names, threads, agents, and facts about the recording."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from gputap._native.sqlite import Ints
from gputap.errors import TraceError
from gputap.model import MARKER_CATEGORY, RANK_VARIABLES, Agent, Loss, Note, Process, Thread
from gputap.store.columns import distinct_rows, look_up
from gputap.store.kernel_names import Spelling, spell
from gputap.store.tables import Tables

AgentIndex: TypeAlias = Literal["absolute", "relative", "type-relative"]

_CATEGORY_WORDS = {
    "marker": MARKER_CATEGORY,
    "cuda": "cuda_api",
    "hip": "hip_api",
    "hsa": "hsa_api",
    "rccl": "rccl_api",
}


def normal_category(stored: str) -> str:
    """HIP_RUNTIME_API_EXT and rocm_hip_api are both hip_api."""
    name = stored.lower().removeprefix("rocm_")
    words = name.split("_")
    known = (normal for word, normal in _CATEGORY_WORDS.items() if word in words)
    return next(known, name) if "api" in words else name


@dataclass(frozen=True)
class Naming:
    """How to name kernels and agents."""

    spelling: Spelling = "demangled"
    by_marker: bool = False
    """A kernel that was launched in a marker range takes that range's name."""
    agents: AgentIndex | None = None
    """None leaves it to each format."""


class Catalog:
    """The small tables. Each is read when first asked for."""

    def __init__(self, tables: Tables, naming: Naming) -> None:
        self.tables = tables
        self.naming = naming
        self.names: list[str] = [""]
        self._codes = {"": 0}

    def code(self, name: str) -> int:
        """The index of `name` in `names`. Equal names have equal codes."""
        code = self._codes.setdefault(name, len(self.names))
        if code == len(self.names):
            self.names.append(name)
        return code

    def codes(self, names: list[str]) -> Ints:
        return np.fromiter(map(self.code, names), np.int64, len(names))

    def string_codes(self, string_ids: Ints) -> Ints:
        """Turns rocpd_string row ids into indices of `names`."""
        return look_up(*self._strings, string_ids, missing=0)

    def category_codes(self, string_ids: Ints) -> Ints:
        """As `string_codes`, for `normal_category` of each string."""
        inverse, distinct = distinct_rows(string_ids)
        stored = self.string_codes(np.array(distinct, np.int64).ravel())
        return self.codes([normal_category(self.names[code]) for code in stored])[inverse]

    def symbol_codes(self, kernel_ids: Ints) -> Ints:
        """Turns rocpd_info_kernel_symbol row ids into indices of `names`."""
        inverse, distinct = distinct_rows(kernel_ids)
        symbols = (self.kernel_symbols.get(row) for (row,) in distinct)
        return self.codes([spell(s, self.naming.spelling) if s else "" for s in symbols])[inverse]

    def agent_label(self, row: int, default: AgentIndex = "type-relative") -> str:
        """`GPU 0`, or `Agent 2` as AMD's tools count. Empty for an unknown agent."""
        agent = self.agents.get(row)
        if agent is None:
            return ""
        number = self._agent_numbers[row].get(self.naming.agents or default)
        return f"{agent.type} {agent.index}" if number is None else f"Agent {number}"

    @cached_property
    def metadata(self) -> dict[str, str]:
        return {row["tag"]: row["value"] for row in self.tables.rows("gputap_metadata")}

    @cached_property
    def info(self) -> Process:
        processes, nodes = (self.tables.rows(f"rocpd_info_{t}") for t in ("process", "node"))
        if not processes:
            raise TraceError(f"{self.tables.path} describes no process")
        row, rank = processes[0], self.metadata.get("rank", "")
        return Process(
            guid=row["guid"],
            pid=row["pid"],
            ppid=row["ppid"],
            host=(nodes[0]["hostname"] if nodes else None) or "",
            command=row["command"] or "",
            start_ns=row["start"] or None,
            end_ns=row["end"] or None,
            rank=int(rank) if rank.isdecimal() else self._rank_in_environment(),
        )

    @cached_property
    def threads(self) -> dict[int, Thread]:
        """Other tools number no threads, so theirs count from the main one, by their starts."""
        ours, rows = self._by_id("gputap_thread"), self._by_id("rocpd_info_thread")
        order = sorted(
            (r["tid"] != self.info.pid, r["start"] or 0, r["tid"], row) for row, r in rows.items()
        )
        numbers = {key[-1]: number for number, key in enumerate(order)}
        return {row: _thread(r, ours.get(row), numbers[row]) for row, r in rows.items()}

    @cached_property
    def tool_threads(self) -> Ints:
        return np.array([t.row for t in self.threads.values() if t.is_tool], np.int64)

    @cached_property
    def agents(self) -> dict[int, Agent]:
        # Its extdata is large, and of no use here.
        cells = "id, ifnull(type, '') || '', CAST(ifnull(type_index, 0) AS INTEGER),"
        cells += " coalesce(nullif(product_name, ''), name, '') || ''"
        return {row[0]: Agent(*row) for row in self.tables.select(cells, "rocpd_info_agent")}

    def agent_details(self) -> dict[int, str | None]:
        """A JSON object for each agent. Other tools, and format 1, keep it in the extdata."""
        ours = {row["id"]: row["details"] for row in self.tables.rows("gputap_agent")}
        rows = self._by_id("rocpd_info_agent")
        return {row: ours.get(row, r.get("extdata")) for row, r in rows.items()}

    @cached_property
    def streams(self) -> dict[int, str]:
        rows = self._by_id("rocpd_info_stream")
        return {row: r["name"] or f"Stream {row}" for row, r in rows.items()}

    @cached_property
    def queues(self) -> dict[int, str]:
        # rocprof-sys has left a placeholder unexpanded: `Queue {1}`.
        return {
            row: (r["name"] or f"Queue {row}").replace("{", "").replace("}", "")
            for row, r in self._by_id("rocpd_info_queue").items()
        }

    @cached_property
    def kernel_symbols(self) -> dict[int, dict[str, Any]]:
        return self._by_id("rocpd_info_kernel_symbol")

    @cached_property
    def losses(self) -> list[Loss]:
        return [Loss(r["name"], r["count"], r["detail"]) for r in self.tables.rows("gputap_loss")]

    @cached_property
    def notes(self) -> list[Note]:
        return [Note(row["topic"], row["text"]) for row in self.tables.rows("gputap_note")]

    @cached_property
    def _agent_numbers(self) -> dict[int, dict[str, int | None]]:
        rows = self.tables.select("id, absolute_index, logical_index", "rocpd_info_agent")
        return {row: {"absolute": absolute, "relative": logical} for row, absolute, logical in rows}

    def _by_id(self, table: str) -> dict[int, dict[str, Any]]:
        return {row["id"]: row for row in self.tables.rows(table)}

    def _rank_in_environment(self) -> int | None:
        """rocprofv3 stores no rank, but the whole environment."""
        if not self.tables.has("rocpd_info_process", "environment"):
            return None
        cells = ", ".join(f"json_extract(environment, '$.{name}') || ''" for name in RANK_VARIABLES)
        rows = self.tables.select(cells, "rocpd_info_process", "json_valid(environment || '')")
        return next((int(text) for row in rows for text in row if text and text.isdecimal()), None)

    @cached_property
    def _strings(self) -> tuple[Ints, Ints]:
        found = [np.empty((2, 0), np.int64)]
        for chunk in self.tables.chunks("rocpd_string", {"id": "int", "string": "text"}):
            found.append(np.stack([chunk["id"], self.codes(chunk["string"].tolist())]))
        ids, codes = np.concatenate(found, axis=1)
        return ids, codes


def _thread(row: dict[str, Any], ours: dict[str, Any] | None, number: int) -> Thread:
    common = row["id"], row["tid"], row["name"], row["start"] or None, row["end"] or None
    if ours is None:
        return Thread(*common, internal_id=number, sequent_id=number)
    return Thread(
        *common,
        internal_id=ours["internal_id"],
        sequent_id=ours["sequent_id"],
        is_tool=bool(ours["is_tool"]),
        pthread=ours["pthread"] % 2**64 if ours["pthread"] else None,
        parent=ours["parent_id"],
        predates=bool(ours["predates"]),
        cpu_ns=ours["cpu_ns"],
    )
