"""One row per thread, from what threads said of themselves and from what /proc showed."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
from gputap.ingest.context import Context
from gputap.model import decode_text, preferred_name
from gputap.spool.folder import Task
from gputap.spool.records import constant
from gputap.store.columns import map_rows
from gputap.store.renumbering import thread_row

# After a late attach we do not see threads being made. New threads inherit their maker's name.
_TOOL_NAMES = ("gputap-", "CUPTI")
_CLOCK_TICK_NS = 10_000_000
_NEVER = 2**63 - 1


@dataclass
class _Thread:
    row: int
    tid: int
    start: int | None = None
    is_start_seen: bool = False
    end: int | None = None
    name: str | None = None
    given_name: str | None = None
    python_name: str | None = None
    pthread: int | None = None
    parent_serial: int = 0
    is_tool: bool = False
    cpu_before_ns: int = 0
    cpu_ns: int | None = None


class Threads:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._all: list[_Thread] = []
        self._by_serial: dict[int, _Thread] = {}
        self._by_tid: dict[int, list[_Thread]] = defaultdict(list)
        self._read_records()
        for task in context.spool.tasks():
            self._merge(task)
        for row in context.definitions.rows("ThreadName").dicts():
            self.give_name(row["system_tid"], row["time"], context.texts[row["name"]])

    def rows(self, serials: Ints) -> Ints:
        """The rocpd_info_thread rows of records' `thread` fields."""
        return map_rows(self._row_of_serial, serials)

    def rows_at(self, tid: int, times: Ints) -> Ints:
        """The rows of the threads that had this id at these times; -1 outside their lives."""
        found = np.full(len(times), -1)
        for thread in self._by_tid.get(tid, ()):
            end = _NEVER if thread.end is None else thread.end
            found[(times >= (thread.start or 0)) & (times <= end)] = thread.row
        return found

    def saw_life(self, tid: int, start: int | None, end: int | None, name: str | None) -> None:
        """What the kernel reported of a thread, which a poll may have missed."""
        known = self._alive(tid, start or 0, _NEVER if end is None else end)
        thread = known or self._new(tid)
        if start is not None and not thread.is_start_seen:
            thread.start, thread.is_start_seen = start, True
        if end is not None:
            thread.end = end
        thread.name = thread.name or name
        thread.is_tool |= _is_tool(name) and tid != self._context.facts.pid

    def give_name(self, tid: int, time: int, name: str) -> None:
        if thread := self._alive(tid, time, time):
            thread.given_name = name

    def finish(self) -> None:
        context, facts = self._context, self._context.facts
        ordered = sorted(self._all, key=lambda t: (t.tid != facts.pid, t.start or 0, t.tid))
        own = [thread.row for thread in ordered if not thread.is_tool]
        sequent = {row: number for number, row in enumerate(own)}
        last = context.end_ns if context.state.has_ended else None
        parents = [self._by_serial.get(thread.parent_serial) for thread in ordered]
        context.writer.insert(
            "rocpd_info_thread",
            id=[thread.row for thread in ordered],
            ppid=facts.ppid,
            tid=[thread.tid for thread in ordered],
            name=[t.given_name or preferred_name(t.python_name, t.name) for t in ordered],
            start=[thread.start for thread in ordered],
            end=[thread.end or last for thread in ordered],
        )
        context.writer.insert(
            "gputap_thread",
            id=[thread.row for thread in ordered],
            internal_id=range(len(ordered)),
            sequent_id=[sequent.get(thread.row) for thread in ordered],
            pthread=[thread.pthread for thread in ordered],
            parent_id=[parent.row if parent else None for parent in parents],
            is_tool=[thread.is_tool for thread in ordered],
            predates=[self._predates(thread) for thread in ordered],
            cpu_ns=[t.cpu_ns and max(t.cpu_ns - t.cpu_before_ns, 0) for t in ordered],
        )

    def _predates(self, thread: _Thread) -> bool:
        facts = self._context.facts
        # /proc rounds a start down to a tick.
        is_older = (thread.start or 0) + _CLOCK_TICK_NS <= facts.start_ns
        return facts.is_attached and not thread.is_start_seen and is_older

    def _read_records(self) -> None:
        definitions = self._context.definitions
        for row in sorted(definitions.rows("ThreadStart").dicts(), key=lambda row: row["time"]):
            thread = self._by_serial[row["thread"]] = self._new(row["system_tid"])
            thread.start, thread.pthread = row["time"], row["pthread"]
            thread.is_start_seen = not row["flags"] & constant("ThreadStart.StartUnseen")
            thread.name, thread.parent_serial = _name(row["name"]), row["parent"]
            thread.python_name = self._context.texts[row["python_name"]]
            thread.is_tool = bool(row["flags"] & constant("ThreadStart.IsTool"))
            thread.is_tool |= self._context.facts.is_attached and _is_tool(thread.name)
        for row in sorted(definitions.rows("ThreadEnd").dicts(), key=lambda row: row["time"]):
            if ended := self._by_serial.get(row["thread"]):
                ended.end, ended.name, ended.cpu_ns = row["time"], _name(row["name"]), row["cpu_ns"]
                # The thread that calls `exit` lives on through the exit handlers.
                self._context.saw(np.empty(0, np.int64), np.array([row["time"]]))

    def _merge(self, task: Task) -> None:
        # A thread is still in /proc for a moment after its last record.
        thread = self._alive(task.tid, task.start_ns, task.last_seen_ns + _CLOCK_TICK_NS)
        if thread is None and not task.has_ended:
            thread = self._alive(task.tid, task.start_ns, _NEVER)
        thread = thread or self._new(task.tid)
        if not thread.is_start_seen:
            thread.start = min(task.start_ns, thread.start or _NEVER)
        if thread.end is None:
            thread.name, thread.cpu_ns = task.name, task.cpu_ns
            thread.end = task.last_seen_ns if task.has_ended else None
        thread.pthread = thread.pthread or task.pthread or None
        thread.python_name = task.python_name or thread.python_name
        thread.cpu_before_ns = task.cpu_before_ns
        thread.is_tool |= _is_tool(task.name) and task.tid != self._context.facts.pid

    def _alive(self, tid: int, start: int, end: int) -> _Thread | None:
        """The latest thread with this id that lived at some time in this span."""
        for thread in reversed(self._by_tid.get(tid, ())):
            is_born = not thread.is_start_seen or (thread.start or 0) <= end
            if is_born and (thread.end is None or thread.end >= start):
                return thread
        return None

    def _new(self, tid: int) -> _Thread:
        thread = _Thread(thread_row(tid, len(self._by_tid[tid])), tid)
        self._all.append(thread)
        self._by_tid[tid].append(thread)
        return thread

    def _row_of_serial(self, serial: int) -> int:
        if serial not in self._by_serial:
            self._by_serial[serial] = self._new(0)
            self._context.writer.lose("unknown_threads", 1, "their first record was dropped")
        return self._by_serial[serial].row


def _name(raw: bytes) -> str:
    return decode_text(raw.partition(b"\0")[0])


def _is_tool(name: str | None) -> bool:
    return (name or "").startswith(_TOOL_NAMES)
