"""Shows `Waits`."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from gputap.analysis.waits import Wait, WaitGroup, Waits
from gputap.model import format_duration
from gputap.render.losses import show_losses
from gputap.render.page import Name, Page
from gputap.render.warnings import show_warnings

Item = TypeVar("Item", Wait, WaitGroup)

_CAUSE_HEADERS = ["Mostly for", "Share", "Ended by", "On", "Evidence"]
_GROUP_HEADERS = ["Waiter", "In", "Waited", "Waits", "Longest", *_CAUSE_HEADERS]
_WAIT_HEADERS = ["Id", "Call", "Stream", "Event", "Record", "Blocked", *_CAUSE_HEADERS]
_OPTIONAL = ["Record", "Event", "Longest", "On", "Ended by", "Evidence", "Waits"]
# Where the call's name does not say that it waits.
_REMARKS = {"full_queue": "a full launch queue", "polling": "a polling loop"}


def render(found: Waits, page: Page, *, each: bool = False) -> None:
    if not found.groups:
        page.paragraph("The trace has no stream wait and no host synchronization.")
    elif each:
        _table(page, _WAIT_HEADERS, found.waits, _wait)
    else:
        _table(page, _GROUP_HEADERS, found.groups, _group)
    if any(group.evidence == "unknown" for group in found.groups):
        page.paragraph(
            "unknown: the event was not recorded in the trace, or the trace does not name it."
        )
    show_warnings(page, found.warnings)
    show_losses(page, "waits", found.losses, found.notes, shares=found.loss_shares)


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
    cause = _cause(group, group.producer, group.producer_stream)
    return [group.waiter, _call(group), *times, *cause]


def _wait(wait: Wait) -> list[object]:
    link = wait.correlation_id, _call(wait), wait.stream, wait.event, wait.record_correlation_id
    name, stream = (wait.producer.name, wait.producer.stream) if wait.producer else (None, None)
    return [*link, format_duration(wait.blocked_ns), *_cause(wait, name, stream)]


def _call(wait: Wait | WaitGroup) -> str:
    return _REMARKS.get(wait.kind, wait.call)


def _cause(wait: Wait | WaitGroup, producer: str | None, stream: int | None) -> list[object]:
    return [
        wait.cause and Name(wait.cause),
        wait.cause and f"{min(wait.cause_ns / wait.blocked_ns, 1):.0%}",
        producer and Name(producer),
        None if stream is None else f"stream {stream}",
        wait.evidence,
    ]
