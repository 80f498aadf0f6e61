"""What to add to each process's times so that all of a job's ranks are on one clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gputap.analysis.ranks.clocks import clock_offsets
from gputap.analysis.ranks.digest import collectives_digest
from gputap.analysis.ranks.matching import match
from gputap.analysis.ranks.processes import by_rank
from gputap.model import format_duration
from gputap.store.parallel import map_processes
from gputap.store.reader import ProcessTrace
from gputap.store.selection import time_span


@dataclass(frozen=True)
class OneClock:
    processes: Sequence[ProcessTrace]
    """With `tables.shift_ns` set."""
    notes: list[str]


def one_clock(processes: Sequence[ProcessTrace]) -> OneClock:
    """That of the lowest rank. Collectives tie a process to it where they can, else wall time."""
    if len({process.info.rank for process in processes} - {None}) < 2:
        return OneClock(processes, [])
    digests = map_processes(collectives_digest, processes)
    ranked, _ = by_rank(digests)
    offsets, first = clock_offsets(ranked, match(ranked)[0]), min(ranked)
    of_clock = {ranked[rank].clock: offset for rank, offset in sorted(offsets.items())[::-1]}
    origin = ranked[first].epoch_ns

    shifts, errors, by_wall_time, untied = [], [], 0, 0
    for own in digests:
        offset = of_clock.get(own.clock) if own.clock else None
        if own.rank is not None and (
            own.identity == ranked[own.rank].identity
            or (own.clock and own.clock == ranked[own.rank].clock)
        ):
            offset = offsets.get(own.rank)
        if offset is not None:
            shifts.append(-offset.ns)
            if offset.ns:
                errors.append(offset.error_ns)
        elif origin is not None and (epoch := own.epoch_ns) is not None:
            shifts.append(epoch - origin)
            by_wall_time += epoch != origin
        else:
            shifts.append(0)
            untied += 1

    moved, notes = f"onto rank {first}'s clock", []
    if errors:
        bound = format_duration(max(errors))
        notes.append(f"moved {len(errors)} processes {moved} by their collectives, within {bound}")
    if by_wall_time:
        notes.append(
            f"moved {by_wall_time} processes {moved} by wall time, since no collective matched;"
            " that is as exact as their hosts' time of day"
        )
    if untied:
        notes.append(f"{untied} processes keep their own clocks: nothing ties them to rank {first}")
    return OneClock(_shifted(processes, shifts), notes)


def _shifted(processes: Sequence[ProcessTrace], shifts: list[int]) -> list[ProcessTrace]:
    # No format takes a time below zero, and a host may have started before the first rank's clock.
    pairs = list(zip(processes, shifts, strict=True))
    starts = ((time_span([p]) or (-shift,))[0] + shift for p, shift in pairs if shift < 0)
    lift = -min(min(starts, default=0), 0)
    return [
        ProcessTrace(replace(p.tables, shift_ns=shift + lift), p.naming) if shift + lift else p
        for p, shift in pairs
    ]
