"""Does a trace hold more than one run, as when two were recorded into one folder?"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from gputap.model import Note, Process
from gputap.store.reader import ProcessTrace


@dataclass(frozen=True)
class Origin:
    process: Process
    is_launched: bool
    """By `gputap run`, so that its parent and its earlier programs belong to the same run."""


def origin_of(process: ProcessTrace) -> Origin:
    return Origin(process.info, process.metadata.get("source") == "run")


def note_on_runs(origins: Iterable[Origin]) -> Note | None:
    by_host = defaultdict(list)
    for origin in origins:
        if origin.process.start_ns and origin.process.end_ns:
            by_host[origin.process.host].append(origin)
    count = max(map(_count_runs, by_host.values()), default=0)
    if count < 2:
        return None
    return Note(
        "runs",
        f"the trace holds {count:,} runs that did not overlap in time, and all of them count;"
        " name one run's files, choose with --pid, or compare two with `gputap diff`",
    )


def _count_runs(origins: list[Origin]) -> int:
    count, end_ns = 0, 0
    pids: set[int | None] = set()
    ranks: set[int | None] = set()
    for origin in sorted(origins, key=lambda origin: origin.process.start_ns or 0):
        process = origin.process
        overlaps = (process.start_ns or 0) <= end_ns
        descends = origin.is_launched and bool(pids & {process.pid, process.ppid})
        # Other tools' traces may lack the host, and then their ranks' clocks differ.
        is_next_rank = not process.host and bool(ranks) and process.rank not in ranks
        if not (overlaps or descends or is_next_rank):
            count, pids, ranks = count + 1, set(), set()
        end_ns = max(end_ns, process.end_ns or 0)
        pids.add(process.pid)
        ranks.add(process.rank)
    return count
