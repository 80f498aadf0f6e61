"""The outermost runtime calls of a process, in the order in which they were issued."""

from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.search import Mask, run_starts, runs
from gputap.model import NULL, SAMPLING_CATEGORIES
from gputap.runtime_calls import NULL_STREAM, PER_THREAD_STREAM, Role, signature_of
from gputap.store.columns import Regions, find_rows, look_up, pick
from gputap.store.reader import ProcessTrace

# RCCL's calls are left out: they wrap HIP calls, which are the ones that order work.
CALL_CATEGORIES = ("cuda_api", "hip_api", "hsa_api")
_RUNTIME_PREFIXES = ("cuda", "hip", "__hip", "__cuda")
_NULL_POINTERS = ("nullptr", "null", "(nil)", "(null)")
_ARGUMENT_ROLES = ("stream", "event", "number")


@dataclass
class Calls:
    """A call's row is its place in time. Unnamed empty calls mark where threads begin and end."""

    event_id: Ints
    stack_id: Ints
    name: Ints
    thread: Ints
    """Counts from zero; `threads` gives the rocpd_info_thread row."""
    start: Ints
    end: Ints
    role: Ints
    stream: Ints
    """This and the next two are arguments as `roles` names them, or NULL."""
    event: Ints
    number: Ints
    threads: Ints
    _all_ids: Ints
    _outermost: Ints

    def __len__(self) -> int:
        return len(self.start)

    def having(self, *roles: Role) -> Ints:
        wanted = np.zeros(len(Role), bool)
        wanted[list(roles)] = True
        return np.flatnonzero(wanted[self.role])

    def find(self, stack_ids: Ints) -> Ints:
        """The row of the call that has or encloses each correlation id, or -1."""
        return look_up(self._all_ids, self._outermost, np.where(stack_ids > 0, stack_ids, -1), -1)

    def id_range(self, rows: Ints) -> tuple[int, int]:
        """The lowest and highest correlation id of these calls and those inside them."""
        ids = self._all_ids[np.isin(self._outermost, rows)]
        return (int(ids.min()), int(ids.max())) if len(ids) else (0, -1)


def split_regions(process: ProcessTrace) -> tuple[Regions, Regions]:
    """The program's calls, and its other regions: markers, operators and frames."""
    regions = process.regions
    usable = (regions.start != NULL) & (regions.end >= regions.start)
    usable &= ~process.in_categories(regions, *SAMPLING_CATEGORIES)
    usable &= ~np.isin(regions.thread, process.tool_threads)
    is_call = process.in_categories(regions, *CALL_CATEGORIES)
    ranges = regions.take(usable & ~is_call)
    if window := process.tables.window:
        # Else a range around the whole run would make all outside the window look idle.
        for times in (ranges.start, ranges.end):
            np.clip(times, window.start_ns, window.end_ns, out=times)
    return regions.take(usable & is_call), ranges


def _without_runtime_threads(process: ProcessTrace, calls: Regions) -> Regions:
    """ROCm's own threads make only HSA calls, in answer to the program's."""
    is_hsa = process.in_categories(calls, "hsa_api")
    if is_hsa.all() or not is_hsa.any():
        return calls
    issued = np.concatenate([process.kernels.stack_id, process.copies.stack_id])
    is_programs = ~is_hsa | np.isin(calls.stack_id, issued)
    return calls.take(np.isin(calls.thread, calls.thread[is_programs]))


def roles_by_name(process: ProcessTrace, names: Ints) -> Ints:
    """A `Role` for each of the process's names. Only those among `names` are looked up."""
    roles = np.zeros(len(process.names), np.int64)
    for code in np.flatnonzero(np.bincount(names)).tolist():
        roles[code] = signature_of(process.names[code]).role
    return roles


def read_calls(
    process: ProcessTrace, every: Regions, ranges: Regions, *, is_window: bool = False
) -> Calls:
    """With `is_window`, these are a small part of the file's calls."""
    calls = outermost_calls(process, every, ranges)
    _read_arguments(process, calls, calls.event_id if is_window else None)
    return calls


def outermost_calls(process: ProcessTrace, every: Regions, ranges: Regions) -> Calls:
    """Without their arguments."""
    every = _without_runtime_threads(process, every)
    is_runtime = np.zeros(len(process.names), bool)
    for code in np.flatnonzero(np.bincount(every.name)).tolist():
        is_runtime[code] = process.names[code].startswith(_RUNTIME_PREFIXES)
    every = every.take(
        np.lexsort((every.stack_id, ~is_runtime[every.name], every.start, every.thread))
    )
    is_outer = _outermost(every, is_runtime[every.name])
    outer = every.take(is_outer)
    # Rounded times can make a call seem to outlast the start of the next.
    has_next = ~run_starts(outer.thread)[1:]
    outer.end[:-1] = np.where(has_next, np.minimum(outer.end[:-1], outer.start[1:]), outer.end[:-1])

    threads, first, last = _thread_bounds(outer, ranges)
    blank = np.zeros(len(threads), np.int64)
    start = np.concatenate([first, outer.start, last])
    order = np.argsort(start, kind="stable")
    place = np.empty_like(order)
    place[order] = np.arange(len(order))

    def column(values: Ints, before: Ints = blank, after: Ints = blank) -> Ints:
        return np.concatenate([before, values, after])[order]

    numbers = np.arange(len(threads))
    name = column(outer.name)
    return Calls(
        event_id=column(outer.event_id, blank + NULL, blank + NULL),
        stack_id=column(outer.stack_id),
        name=name,
        thread=column(np.searchsorted(threads, outer.thread), numbers, numbers),
        start=start[order],
        end=column(outer.end, first, last),
        role=roles_by_name(process, name)[name],
        **{role: np.full(len(order), NULL) for role in _ARGUMENT_ROLES},
        threads=threads,
        _all_ids=every.stack_id,
        _outermost=place[len(threads) + np.cumsum(is_outer) - 1],
    )


def _outermost(calls: Regions, is_runtime: Mask) -> Mask:
    """By time, since only some sources name a call's parent. `calls` are by thread and start."""
    busy_until = np.full(len(calls), NULL)
    for run in runs(calls.thread):
        busy_until[run][1:] = np.maximum.accumulate(calls.end[run])[:-1]
    # rocprof-sys may repeat a call, with no id and slightly later.
    may_cross = ~is_runtime | (calls.stack_id == 0)
    is_inner: Mask = (calls.start < busy_until) & (may_cross | (calls.end <= busy_until))
    return ~is_inner


def _thread_bounds(calls: Regions, ranges: Regions) -> tuple[Ints, Ints, Ints]:
    """A thread that makes no call has no bearing on the GPU, unless no thread makes one."""
    threads = calls.thread[run_starts(calls.thread)] if len(calls) else np.unique(ranges.thread)
    first, last = np.full(len(threads), -NULL - 1), np.full(len(threads), NULL)
    for regions in (calls, ranges):
        rows = find_rows(threads, regions.thread)
        np.minimum.at(first, rows[rows >= 0], regions.start[rows >= 0])
        np.maximum.at(last, rows[rows >= 0], regions.end[rows >= 0])
    return threads, first, last


def _read_arguments(process: ProcessTrace, calls: Calls, among: Ints | None) -> None:
    codes = np.flatnonzero(np.bincount(calls.name)).tolist()
    signatures = {code: signature_of(process.names[code]) for code in codes}
    names = sorted({name for s in signatures.values() for names in s.arguments for name in names})
    if not names:
        return
    plays = np.full((len(process.names), len(names)), -1, np.int8)
    for code, signature in signatures.items():
        for index, spellings in enumerate(signature.arguments):
            plays[code, [names.index(name) for name in spellings]] = index
    events, parameters, values = [], [], []
    for event, name, given in process.arguments(names, among):
        (name_codes, spelled), (value_codes, texts) = name.factorize(), given.factorize()
        events.append(event)
        parameters.append(np.array([names.index(n) for n in spelled], np.int64)[name_codes])
        values.append(np.array([_number(text) for text in texts], np.int64)[value_codes])
    if not events:
        return
    rows, value = find_rows(calls.event_id, np.concatenate(events)), np.concatenate(values)
    played = np.where(rows >= 0, plays[pick(calls.name, rows, 0), np.concatenate(parameters)], -1)
    for index, role in enumerate(_ARGUMENT_ROLES):
        getattr(calls, role)[rows[played == index]] = value[played == index]

    streamless = calls.having(Role.BLOCKING_COPY)
    calls.stream[streamless] = np.maximum(calls.stream[streamless], NULL_STREAM)
    per_thread = [code for code in codes if process.names[code].endswith(("_spt", "_ptsz"))]
    calls.stream[np.isin(calls.name, per_thread) & (calls.stream == NULL_STREAM)] = (
        PER_THREAD_STREAM
    )


def _number(text: str) -> int:
    try:
        return int(text.strip(), 0) % 2**63
    except ValueError:
        return 0 if text.strip().lower() in _NULL_POINTERS else NULL
