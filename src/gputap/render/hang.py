"""Shows a `Hang`."""

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from gputap.hangs.results import Hang, HungProcess, HungThread, StackFrame
from gputap.model import format_duration
from gputap.render.page import Page

_VERDICTS = {
    "deadlocked": "is deadlocked",
    "stuck": "is stuck: it made no progress in the {} that it was watched",
    "polling": "sleeps or polls: it did next to no work in the {} that it was watched",
    "busy": "is busy, not stuck, unless in an endless loop",
    "stopped": "is stopped, by a signal or a debugger",
    "unknown": "could not be judged",
}
_MOST_LISTED, _MOST_WORK, _INNER_FRAMES, _OUTER_FRAMES, _WIDEST_NAME = 8, 10, 30, 10, 120


def render(found: Hang, page: Page, *, shows_all: bool = False) -> None:
    repeats = {pid for group in found.groups for pid in group.pids[1:] if not shows_all}
    shown = [process for process in found.processes if process.pid not in repeats]
    shown.sort(key=lambda process: process.pid != found.odd_one_out)
    parts = [_process(process, shows_all) for process in shown]
    if len(found.processes) > 1:
        parts.insert(0, _comparison(found, repeats))
    for lines in parts:
        for line in lines:
            text = line.lstrip(" ")
            page.paragraph(text, " " * (len(line) - len(text)))
        page.blank()


def _comparison(found: Hang, repeats: set[int]) -> Iterator[str]:
    labels = {process.pid: _process_id(process) for process in found.processes}
    if found.odd_one_out:
        yield f"Process {labels[found.odd_one_out]} is the odd one out."
    elif len(found.groups) == 1:
        yield "No process differs from the others."
    else:
        yield "The processes differ, and no single one stands out."
    for group in found.groups:
        at = f" at {group.source}" if group.source else ""
        yield f"  {len(group.pids)} {group.verdict}{at}: {_listed(labels[p] for p in group.pids)}"
    if repeats:
        yield "The first of each group follows; --all shows every process."
    noted = defaultdict(list)
    for process in found.processes:
        for note in process.notes if process.pid in repeats else ():
            noted[note].append(labels[process.pid])
    yield from (f"Note on {_listed(processes)}: {note}" for note, processes in noted.items())


def _process(process: HungProcess, shows_all: bool) -> Iterator[str]:
    verdict = _VERDICTS[process.verdict].format(format_duration(process.watched_ns))
    yield f"Process {_process_id(process)} {verdict}."
    if process.command:
        yield f"  {_cut(' '.join(process.command))}"
    by_id = {thread.system_tid: thread for thread in process.threads}
    for cycle in process.cycles:
        is_inferred = any(by_id[tid].is_inferred for tid in cycle)
        yield from ("", "A cycle, going by the source code:" if is_inferred else "A cycle:")
        yield from (f"  {_sentence([by_id[tid]])}" for tid in cycle)

    alike: dict[Hashable, list[HungThread]] = defaultdict(list)
    for thread in process.threads:
        alike[thread.is_main, thread.state, thread.waiting_for, *thread.stack].append(thread)
    for threads in alike.values():
        yield from ("", _sentence(threads))
        if not threads[0].has_native_stack:
            yield "    (no native frames were taken)"
        yield from (f"    {line}" for line in _stack(threads[0].stack, shows_all))

    if work := process.pending:
        yield from ("", "GPU work that is not known to have ended, oldest first:")
        yield from (f"  {item.text}" for item in (work if shows_all else work[:_MOST_WORK]))
        if len(work) > _MOST_WORK and not shows_all:
            yield f"  and {len(work) - _MOST_WORK:,} more"
    elif work is None and any(thread.wait_kind == "gpu" for thread in process.threads):
        yield from ("", "Under `gputap run`, this would also name the GPU work behind the call.")
    if process.notes:
        yield from ("", *(f"Note: {note}" for note in process.notes))


def _sentence(threads: Sequence[HungThread]) -> str:
    thread, is_one = threads[0], len(threads) == 1
    names = _listed(f"{t.system_tid} ({t.name})" for t in threads)
    who = f"Thread {names}" if is_one else f"Each of {len(threads)} threads, {names}"
    who = f"The main thread {names}" if thread.is_main else who
    clauses = [f"at {thread.source}"] * bool(thread.source) + ["with the GIL"] * thread.holds_gil
    subject = f"{who}, {', '.join(clauses)}," if clauses else who if is_one else f"{who},"
    if thread.state == "stopped":
        return f"{subject} is stopped."
    if thread.waiting_for is None:
        return f"{subject} {'runs' if thread.state == 'running' else 'waits; for what is unknown'}."
    waits = f"waits {'in' if thread.wait_kind == 'gpu' else 'for'} {thread.waiting_for}"
    if thread.has_timeout and thread.wait_kind != "sleep":
        waits += ", with a timeout"
    moves = {"running": "works, and just now ", "polling": "wakes now and then, and "}
    return f"{subject} {moves.get(thread.state, '') if thread.wait_kind != 'gil' else ''}{waits}."


def _stack(stack: Sequence[StackFrame], shows_all: bool) -> list[str]:
    lines = []
    for frame, run in itertools.groupby(stack):
        place = frame.source or posixpath.basename(frame.module or "")
        name = frame.function if shows_all else _cut(frame.function)
        line = f"{name} ({place})" if place and not name.startswith(f"{place}+") else name
        lines.append(f"{line}, {count} times" if (count := len(list(run))) > 1 else line)
    if not shows_all and (hidden := len(lines) - _INNER_FRAMES - _OUTER_FRAMES) > 1:
        lines[_INNER_FRAMES:-_OUTER_FRAMES] = [f"... {hidden} more; --all shows them"]
    return lines


def _process_id(process: HungProcess) -> str:
    return f"{process.pid}" if process.rank is None else f"{process.pid} (rank {process.rank})"


def _listed(items: Iterable[str]) -> str:
    every = list(items)
    return ", ".join(every[:_MOST_LISTED]) + ", ..." * (len(every) > _MOST_LISTED)


def _cut(text: str) -> str:
    return text if len(text) <= _WIDEST_NAME else f"{text[: _WIDEST_NAME - 1]}…"
