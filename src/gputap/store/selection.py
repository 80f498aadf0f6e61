"""Narrows a trace to some of its processes and to a span of time."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from gputap.errors import TraceError, UsageError
from gputap.model import MARKER_CATEGORY
from gputap.store.reader import LARGE_TABLES, ProcessTrace
from gputap.store.tables import Window

_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9}
_DIGITS = r"\d{1,40}"
_AMOUNT = re.compile(
    rf"\s*(-?(?:{_DIGITS}(?:\.{_DIGITS}|\.)?|\.{_DIGITS}))\s*(%|{'|'.join(_UNITS)})?\s*",
    re.IGNORECASE,
)
_LATEST = 2**63 - 1
_MOST_LISTED = 12
_PIECES = 8


@dataclass(frozen=True)
class Marker:
    """A marker's name, even if it looks like a time."""

    name: str


Edge = int | str | Marker | None
"""A timestamp, a time such as `2.5s` or a share such as `30%` from the trace's start, or a marker.

A marker `step` spans all its occurrences, and `step#3` is the third.
"""


@dataclass(frozen=True)
class Selection:
    start: Edge = None
    end: Edge = None
    pids: Collection[int] = ()
    ranks: Collection[int] = ()
    keeps_crossing: bool = True


def select(processes: Sequence[ProcessTrace], selection: Selection) -> list[ProcessTrace]:
    """Hosts share no clock, so each has a window of its own."""
    chosen = _having(_having(processes, "pid", selection.pids), "rank", selection.ranks)
    if selection.start is None and selection.end is None:
        return chosen
    by_host = defaultdict(list)
    for process in chosen:
        by_host[process.info.host].append(process)
    windows = {host: _Host(group).window(selection) for host, group in by_host.items()}
    return [_within(process, windows[process.info.host]) for process in chosen]


def middle(processes: Sequence[ProcessTrace], events: int) -> list[ProcessTrace] | None:
    """A window for each host, with about this many events of its largest process.

    None if no process is so large.
    """
    windows: dict[str, tuple[int, Window]] = {}
    for process in processes:
        pieces = process.tables.split(LARGE_TABLES, max(events // _PIECES, 1))
        if len(pieces) > max(_PIECES + 1, windows.get(process.info.host, (0,))[0]):
            first = (len(pieces) - _PIECES + 1) // 2
            starts = [piece.starts or (0, _LATEST) for piece in pieces[first : first + _PIECES]]
            windows[process.info.host] = len(pieces), Window(starts[0][0], starts[-1][1])
    if not windows:
        return None
    return [_within(p, windows[p.info.host][1]) if p.info.host in windows else p for p in processes]


def time_span(processes: Sequence[ProcessTrace]) -> tuple[int, int] | None:
    """From the first event's start to the last one's end."""
    spans = []
    for tables in (process.tables for process in processes):
        for table in tables.columns:
            if table != "gputap_pause" and (times := tables.time_columns(table)):
                start, end = (f"CAST({time} AS INTEGER)" for time in times)
                spans += tables.select(f"min({start}), max({end})", table, f"{start} >= 0")
    known = [span for span in spans if None not in span]
    return (min(span[0] for span in known), max(span[1] for span in known)) if known else None


def _having(
    processes: Sequence[ProcessTrace], field: str, wanted: Collection[int]
) -> list[ProcessTrace]:
    if not wanted:
        return list(processes)
    present = {getattr(process.info, field) for process in processes} - {None}
    if missing := set(wanted) - present:
        raise TraceError(
            f"the trace has no process with {field} {_listed(missing)}; "
            + (f"it has {_listed(present)}" if present else f"it records no {field}s")
        )
    return [process for process in processes if getattr(process.info, field) in wanted]


def _listed(values: Collection[int] | Collection[str]) -> str:
    shown = ", ".join(map(repr, sorted(values)[:_MOST_LISTED]))
    return shown + (f" and {len(values) - _MOST_LISTED} more" if len(values) > _MOST_LISTED else "")


def _within(process: ProcessTrace, window: Window) -> ProcessTrace:
    tables = replace(process.tables, window=_both(process.tables.window, window))
    return ProcessTrace(tables, process.naming)


def _both(earlier: Window | None, window: Window) -> Window:
    if earlier is None:
        return window
    span = max(earlier.start_ns, window.start_ns), min(earlier.end_ns, window.end_ns)
    if span[0] > span[1]:
        raise UsageError("the window lies outside the one that is already selected")
    return Window(*span, earlier.keeps_crossing and window.keeps_crossing)


class _Host:
    def __init__(self, processes: list[ProcessTrace]) -> None:
        self._processes = processes

    def window(self, selection: Selection) -> Window:
        start = 0 if selection.start is None else self._time(selection.start, is_end=False)
        end = _LATEST if selection.end is None else self._time(selection.end, is_end=True)
        if start > end:
            raise UsageError(f"the window ends at {end} ns, before it starts at {start} ns")
        if self._span and (end < self._span[0] or start > self._span[1]):
            raise TraceError(
                f"the window misses the trace, which runs from {self._span[0]} to"
                f" {self._span[1]} ns. A bare number is a timestamp; 2s or 30% count from the start"
            )
        return Window(start, end, selection.keeps_crossing)

    @cached_property
    def _span(self) -> tuple[int, int] | None:
        return time_span(self._processes)

    def _time(self, edge: int | str | Marker, *, is_end: bool) -> int:
        if isinstance(edge, Marker):
            return self._marker(edge.name)[is_end]
        if not (match := _AMOUNT.fullmatch(str(edge))):
            return self._marker(str(edge))[is_end]
        amount, unit = Fraction(match[1]), (match[2] or "").lower()
        if amount < 0 or (unit == "%" and amount > 100):
            raise UsageError(f"{edge} is outside any trace")
        if not unit:
            return min(int(amount), _LATEST)
        first, last = self._span or (0, 0)
        scale = Fraction(last - first, 100) if unit == "%" else _UNITS[unit]
        return min(first + int(amount * scale), _LATEST)

    def _marker(self, text: str) -> tuple[int, int]:
        found = [self._occurrences(process, text) for process in self._processes]
        name, _, number = text.rpartition("#")
        if not any(found) and re.fullmatch(_DIGITS, number):
            every = [self._occurrences(process, name) for process in self._processes]
            found = [spans[int(number) - 1 : int(number)] for spans in every]
            if any(every) and not any(found):
                most = max(map(len, every))
                raise TraceError(
                    f"the marker {name!r} has occurrences #1 to #{most}, not #{number}"
                )
        if not any(found):
            names = {p.names[c] for p, rows in self._markers.items() for c in np.unique(rows[0])}
            raise TraceError(
                f"{text!r} is neither a time (2.5s, 30%) nor a marker; "
                + (f"the markers are {_listed(names)}" if names else "the trace has no markers")
            )
        spans = [span for spans in found for span in spans]
        return min(start for start, _ in spans), max(end for _, end in spans)

    def _occurrences(self, process: ProcessTrace, name: str) -> list[list[int]]:
        rows = self._markers[process]
        return sorted(rows[1:, rows[0] == process.code(name)].T.tolist())

    @cached_property
    def _markers(self) -> dict[ProcessTrace, np.ndarray]:
        """Three rows for each process: names, starts and ends."""
        return {
            process: np.concatenate(
                [
                    np.stack([rows.name, rows.start, rows.end])[
                        :, part.in_categories(rows, MARKER_CATEGORY) & rows.is_timed
                    ]
                    for part in process.parts()
                    for rows in (part.regions, part.marks)
                ],
                axis=1,
            )
            for process in self._processes
        }
