"""Shows `Threads`."""

from gputap.analysis.threads import ThreadInfo, Threads
from gputap.model import format_duration
from gputap.render.page import Page
from gputap.render.text import count_of

_HEADERS = ["Internal", "Sequent", "System", "pthread", "Name", "Parent", "Start", "Lived", "CPU"]


def render(found: Threads, page: Page) -> None:
    if not found.threads:
        page.paragraph("The trace names no thread.")
        return
    starts: dict[tuple[str, int], int] = {}
    for thread in found:
        if thread.start_ns is not None:
            starts.setdefault((thread.host, thread.pid), thread.start_ns)
    is_many = len({(thread.host, thread.pid) for thread in found}) > 1

    def row(thread: ThreadInfo) -> list[object]:
        cells = _cells(thread, starts.get((thread.host, thread.pid), 0))
        return [thread.pid, *cells] if is_many else cells

    headers = ["Pid", *_HEADERS, "Note"] if is_many else [*_HEADERS, "Note"]
    optional = ["pthread", "Sequent", "Parent", "Internal", "Lived", "Note"]
    page.table("Threads", headers, found.threads, row, optional=optional)
    if (cost := found.overhead).tool_threads:
        page.paragraph(
            f"Overhead: the profiler's {count_of(cost.tool_threads, 'thread')} used"
            f" {format_duration(cost.tool_cpu_ns)} of CPU, beside the program's"
            f" {format_duration(cost.program_cpu_ns)}."
        )


def _cells(thread: ThreadInfo, origin: int) -> list[object]:
    start, end = thread.start_ns, thread.end_ns
    ids = thread.internal_id, thread.sequent_id, thread.system_tid
    times = (
        None if start is None else start - origin,
        None if start is None or end is None else end - start,
        thread.cpu_ns,
    )
    handle = thread.pthread and hex(thread.pthread)
    shown = (None if time is None else format_duration(time) for time in times)
    note = "profiler" if thread.is_tool else "pre-attach" if thread.predates_recording else ""
    return [*ids, handle, thread.name, thread.parent_internal_id, *shown, note]
