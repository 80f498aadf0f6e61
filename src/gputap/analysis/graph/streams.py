"""Which stream each call and each piece of work is on.

Work names its stream by id, and calls name theirs by handle. No AMD table maps one to the other, so
a handle's stream is learned from the work that was launched with it.
"""

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.calls import Calls
from gputap.analysis.graph.devices import current_devices
from gputap.analysis.graph.events import SyncRecords
from gputap.analysis.graph.search import Mask, last_before, nearest, numbered
from gputap.analysis.graph.work import GpuWork
from gputap.model import NULL
from gputap.runtime_calls import (
    LEGACY_STREAM,
    NON_BLOCKING_FLAG,
    PER_THREAD_STREAM,
    Role,
)
from gputap.store.columns import distinct_rows, look_up, pick
from gputap.store.reader import ProcessTrace

_AMD_NULL_STREAM = 0
_USES_STREAM = (Role.GRAPH_LAUNCH, Role.RECORD, Role.STREAM_WAIT, Role.STREAM_SYNC)


class Streams:
    """Streams count from zero here. `row` gives each one's rocpd id, or NULL if it ran nothing."""

    def __init__(
        self, process: ProcessTrace, calls: Calls, work: GpuWork, syncs: SyncRecords
    ) -> None:
        self._calls = calls
        self._numbers: dict[tuple[int, int], int] = {}
        self._agents: list[int] = []
        self._described = {row["id"]: row for row in process.tables.rows("gputap_stream")}
        self.device = np.where(
            syncs.agent != NULL, syncs.agent, current_devices(process, calls, work)
        )
        """The agent row of each call."""
        # Kernels first, since a copy between GPUs may name either.
        self._number(work.stream[work.is_kernel], work.agent[work.is_kernel])
        self.of_work = self._number(work.stream, work.agent)
        self.of_call = np.full(len(calls), -1)
        launched = np.flatnonzero(work.call >= 0)[::-1]
        self.of_call[work.call[launched]] = self.of_work[launched]
        reported = np.flatnonzero(syncs.stream != NULL)
        self.of_call[reported] = self._number(syncs.stream[reported], self.device[reported])
        self._default_streams: set[int] = set()
        self._resolve_handles()

        self.row = np.array([row for row, _ in self._numbers], np.int64)
        self.agent = np.array(self._agents, np.int64)
        kinds = [self._described.get(row, {}).get("kind") for row in self.row.tolist()]
        self.is_legacy = np.array([kind == "legacy" for kind in kinds], bool)
        self.is_blocking = np.array([kind == "blocking" for kind in kinds], bool)
        """It waits for the legacy default stream, which also waits for it."""
        self.kinds_are_inferred = not any(kinds)
        if self.kinds_are_inferred and np.any(calls.stream != NULL):
            self.is_legacy = self.row == _AMD_NULL_STREAM
            self.is_legacy[list(self._default_streams)] = True
            self.is_blocking = self._created_blocking() & ~self.is_legacy

    def __len__(self) -> int:
        return len(self._agents)

    def _number(self, rows: Ints, agents: Ints) -> Ints:
        codes, distinct = distinct_rows(rows, agents)
        return np.array([self._stream(*pair) for pair in distinct], np.int64)[codes]

    def _stream(self, row: int, agent: int, unnamed: int = -1) -> int:
        """Under ROCm, every GPU's null stream has one id."""
        key = (row, -1 - unnamed if unnamed >= 0 else 0 if row > 0 else max(agent, 0))
        if key not in self._numbers:
            self._numbers[key] = len(self._agents)
            described = self._described.get(row, {}).get("agent_id")
            self._agents.append(agent if described is None else described)
        return self._numbers[key]

    def _resolve_handles(self) -> None:
        calls = self._calls
        rows = np.flatnonzero(calls.stream != NULL)
        handle, role, shown = calls.stream[rows], calls.role[rows], self.of_call[rows]
        keys = self._lifetimes(rows)
        # A graph's nodes may run on streams of the runtime's own.
        is_graph = role == Role.GRAPH_LAUNCH
        stream = np.where(is_graph, -1, shown)
        is_wanted = np.isin(role, (*_USES_STREAM, Role.BLOCKING_COPY, Role.STREAM_CREATE))

        def learn_from(known: Ints) -> None:
            seen, asked = np.flatnonzero(known >= 0), np.flatnonzero(is_wanted & (stream < 0))
            stream[asked] = pick(known[seen], nearest(keys[seen], seen, keys[asked], asked), -1)

        learn_from(stream.copy())
        asked = np.flatnonzero(is_wanted & (stream < 0))
        codes, pairs = distinct_rows(handle[asked], self.device[rows[asked]])
        stream[asked] = np.array([self._described_stream(*pair) for pair in pairs], np.int64)[codes]
        learn_from(np.where(is_graph, shown, -1))
        # A stream that runs nothing still passes its waits on to its records.
        asked = np.flatnonzero(is_wanted & (stream < 0) & (role != Role.STREAM_CREATE))
        _, first, inverse = np.unique(keys[asked], return_index=True, return_inverse=True)
        places = asked[first].tolist()
        made = [self._stream(NULL, int(self.device[rows[at]]), int(keys[at])) for at in places]
        stream[asked] = np.array(made, np.int64)[inverse]

        self.of_call[rows] = stream
        self._default_streams = set(np.unique(stream[handle <= LEGACY_STREAM]).tolist()) - {-1}

    def _lifetimes(self, rows: Ints) -> Ints:
        """Equal for the calls that mean one stream, though handles are reused and shared."""
        calls = self._calls
        handle = calls.stream[rows]
        handles = numbered(handle)
        ends = np.flatnonzero(calls.role[rows] == Role.STREAM_DESTROY)
        return numbered(
            handles,
            last_before(handles[ends], ends, handles, np.arange(len(rows))),
            np.where(handle <= PER_THREAD_STREAM, self.device[rows], 0),
            np.where(handle == PER_THREAD_STREAM, calls.thread[rows], 0),
        )

    def _described_stream(self, handle: int, device: int) -> int:
        described = self._described.items()
        if handle == PER_THREAD_STREAM:
            return -1  # Every thread's has this handle, so one that ran work is another thread's.
        if handle <= LEGACY_STREAM:
            rows = [r for r, s in described if s["kind"] == "legacy" and s["agent_id"] == device]
            if not rows and (_AMD_NULL_STREAM, device) in self._numbers:
                rows = [_AMD_NULL_STREAM]
        else:
            rows = [row for row, stream in described if stream["handle"] == handle]
        return self._stream(rows[0], device) if len(rows) == 1 else -1

    def _created_blocking(self) -> Mask:
        """Streams block unless the trace shows that they were created otherwise."""
        calls = self._calls
        creations = calls.having(Role.STREAM_CREATE)
        flags = np.maximum(calls.number[creations], 0) & NON_BLOCKING_FLAG
        first_use = np.full(len(self), len(calls))
        uses = np.flatnonzero(self.of_call >= 0)
        np.minimum.at(first_use, self.of_call[uses], uses)
        found = look_up(self.of_call[creations], flags, np.arange(len(self)))
        # rocprofv3 shows only where a new handle was stored, but numbers streams as they are made.
        nth = np.where((self.row > 0) & (self.row <= len(creations)), self.row - 1, -1)
        if np.all((self.row <= 0) | ((nth >= 0) & (pick(creations, nth) <= first_use))):
            found = np.where(found == NULL, pick(flags, nth), found)
        if len(creations) and flags.all():
            found = np.where((found == NULL) & (first_use > creations[0]), NON_BLOCKING_FLAG, found)
        is_blocking: Mask = found != NON_BLOCKING_FLAG
        return is_blocking
