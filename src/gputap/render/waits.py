"""Shows `Waits`."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from gputap.analysis.waits import Wait, WaitGroup, Waits
from gputap.model import format_duration
from gputap.render.page import Name, Page

Item = TypeVar("Item", Wait, WaitGroup)

_GROUP_HEADERS = ["Waiter", "In", "Waited", "Waits", "Longest", "For", "On", "Evidence"]
_WAIT_HEADERS = ["Id", "Call", "Stream", "Event", "Record", "Blocked", "For", "On", "Evidence"]
_OPTIONAL = ["Record", "Event", "Longest", "On", "Evidence"]


def render(found: Waits, page: Page, *, each: bool = False) -> None:
    if not found.groups:
        page.paragraph("The trace has no stream wait and no host synchronisation.")
    elif each:
        _table(page, _WAIT_HEADERS, found.waits, _wait)
    else:
        _table(page, _GROUP_HEADERS, found.groups, _group)
    if any(group.evidence == "unknown" for group in found.groups):
        page.paragraph(
            "unknown: the event was not recorded in the trace, or the trace does not name it."
        )


def _table(
    page: Page, headers: list[str], items: Sequence[Item], row: Callable[[Item], list[object]]
) -> None:
    if len({item.pid for item in items}) > 1:
        page.table(
            "Waits", ["Pid", *headers], items, lambda i: [i.pid, *row(i)], optional=_OPTIONAL
        )
    else:
        page.table("Waits", headers, items, row, optional=_OPTIONAL)


def _group(group: WaitGroup) -> list[object]:
    times = format_duration(group.blocked_ns), f"{group.count:,}", format_duration(group.longest_ns)
    producer = group.producer and Name(group.producer), _stream(group.producer_stream)
    return [group.waiter, group.call, *times, *producer, group.evidence]


def _wait(wait: Wait) -> list[object]:
    link = wait.correlation_id, wait.call, wait.stream, wait.event, wait.record_correlation_id
    producer = (
        (Name(wait.producer.name), _stream(wait.producer.stream)) if wait.producer else (None, None)
    )
    return [*link, format_duration(wait.blocked_ns), *producer, wait.evidence]


def _stream(number: int | None) -> str | None:
    return None if number is None else f"stream {number}"
