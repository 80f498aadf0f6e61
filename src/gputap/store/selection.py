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
from gputap.units import parse_duration

_TIMESTAMP_OR_SHARE = re.compile(r"\s*(-?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))\s*(%?)\s*")
_NUMBERED = re.compile(r"(.*)#(\d{1,18})", re.DOTALL)
_STEP = "step"
_LATEST = 2**63 - 1
_MOST_LISTED = 12
_PIECES = 8


@dataclass(frozen=True)
class Marker:
    """A marker's name, even if it looks like a time."""

    name: str


Edge = int | str | Marker | None
"""A timestamp, a time such as `2.5s` or a share such as `30%` from the trace's start, or a marker.

A marker `step` spans all its occurrences, and `step#3` is the third. With no marker of that name,
these are the steps that `find_steps` finds.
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
    windows = {host: _Host(group, selection).window() for host, group in by_host.items()}
    return [within(process, windows[process.info.host]) for process in chosen]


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
    return [within(p, windows[p.info.host][1]) if p.info.host in windows else p for p in processes]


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


def within(process: ProcessTrace, window: Window) -> ProcessTrace:
    tables = replace(process.tables, window=_both(process.tables.window, window))
    return ProcessTrace(tables, process.naming)


def _both(earlier: Window | None, window: Window) -> Window:
    if earlier is None:
        return window
    span = max(earlier.start_ns, window.start_ns), min(earlier.end_ns, window.end_ns)
    if span[0] > span[1]:
        raise UsageError("the window lies outside the one that is already selected")
    return Window(*span, earlier.keeps_crossing and window.keeps_crossing)


def _joined(by_process: list[list[list[int]]]) -> list[list[int]]:
    return [span for spans in by_process for span in spans]


class _Host:
    def __init__(self, processes: list[ProcessTrace], selection: Selection) -> None:
        self._processes = processes
        self._selection = selection

    def window(self) -> Window:
        selection = self._selection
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
        elapsed, match = parse_duration(str(edge)), _TIMESTAMP_OR_SHARE.fullmatch(str(edge))
        amount, is_share = (Fraction(match[1]), bool(match[2])) if match else (elapsed, False)
        if amount is None:
            return self._marker(str(edge))[is_end]
        if amount < 0 or (is_share and amount > 100):
            raise UsageError(f"{edge} is outside any trace")
        if match and not is_share:
            return min(int(amount), _LATEST)
        first, last = self._span or (0, 0)
        return min(first + int(amount * (last - first) / 100 if is_share else amount), _LATEST)

    def _marker(self, text: str) -> tuple[int, int]:
        numbered = _NUMBERED.fullmatch(text)
        spans = _joined(self._occurrences(text))
        if not spans and not numbered:
            spans = _joined(self._occurrences(text, with_numbers=True))
        if not spans and numbered and any(every := self._occurrences(numbered[1])):
            number = int(numbered[2])
            if not (spans := _joined([its[number - 1 : number] for its in every])):
                raise TraceError(
                    f"the marker {numbered[1]!r} has occurrences #1 to #{max(map(len, every))},"
                    f" not #{number}"
                )
        if not spans and (numbered[1] if numbered else text) == _STEP:
            spans = self._steps(int(numbered[2]) if numbered else None)
        if not spans:
            names = {p.names[c] for p, rows in self._markers.items() for c in np.unique(rows[0])}
            raise TraceError(
                f"{text!r} is neither a time (2.5s, 30%), a step (step#3) nor a marker; "
                + (f"the markers are {_listed(names)}" if names else "the trace has no markers")
            )
        return min(start for start, _ in spans), max(end for _, end in spans)

    def _steps(self, index: int | None) -> list[list[int]]:
        from gputap.store.steps import find_steps

        every = [steps for steps in map(find_steps, self._processes) if steps]
        if not every:
            raise TraceError("the trace has no steps: no marker names them, and nothing repeats")
        chosen = [steps if index is None else steps.take(steps.index == index) for steps in every]
        if not any(chosen):
            first, last = min(s.index[0] for s in every), max(s.index[-1] for s in every)
            raise TraceError(f"the trace has steps #{first} to #{last}, not #{index}")
        # Else the kernels that only touch the edges, which are other steps', would be kept.
        inset = int(self._selection.keeps_crossing)
        return [[int(s.start[0]) + inset, int(s.end[-1]) - inset] for s in chosen if s]

    def _occurrences(self, name: str, *, with_numbers: bool = False) -> list[list[list[int]]]:
        """By process. PyTorch numbers its markers: `ProfilerStep#12`."""
        found = []
        for process, rows in self._markers.items():
            codes = [process.code(name)]
            if with_numbers:
                matches = map(_NUMBERED.fullmatch, process.names)
                codes = [code for code, match in enumerate(matches) if match and match[1] == name]
            found.append(sorted(rows[1:, np.isin(rows[0], codes)].T.tolist()))
        return found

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
