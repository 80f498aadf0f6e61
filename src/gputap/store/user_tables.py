"""A trace's events as whole columns, with names and ids resolved, for people who script."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.errors import UsageError
from gputap.model import NULL
from gputap.store.columns import Copies, Events, Kernels, Regions, Work, map_rows, pick
from gputap.store.counters import Series, every_series
from gputap.store.reader import ProcessTrace
from gputap.store.steps import find_steps

TABLES = ("kernels", "copies", "regions", "marks", "metrics")
UNKNOWN = -1


def read_table(processes: Sequence[ProcessTrace], name: str) -> dict[str, NDArray[Any]]:
    if name not in TABLES:
        raise UsageError(f"there is no table {name!r}; choose from {', '.join(TABLES)}")
    if name == "metrics":
        none = Series("", "", NULL, NULL, np.empty(0, np.int64), np.empty(0))
        pieces = [_values(p, series) for p in processes for series in (none, *every_series(p))]
    else:
        pieces = [_columns(process, getattr(process, name)) for process in processes]
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}


def _values(process: ProcessTrace, series: Series) -> dict[str, NDArray[Any]]:
    agent, rank, count = process.agents.get(series.agent), process.info.rank, len(series.time)
    order = np.argsort(series.time, kind="stable")
    return {
        "name": np.full(count, series.name, object),
        "unit": np.full(count, series.unit, object),
        "time_ns": series.time[order],
        "value": series.value[order],
        "pid": np.full(count, process.info.pid),
        "step": _step_at(process, series.time[order], on_cpu=False),
        "rank": np.full(count, UNKNOWN if rank is None else rank),
        "gpu": np.full(count, agent.index if agent and agent.type == "GPU" else UNKNOWN),
    }


def _step_at(process: ProcessTrace, times: Ints, *, on_cpu: bool) -> Ints:
    steps = find_steps(ProcessTrace(process.tables.unselected()))
    return pick(steps.index, steps.rows_at(times, on_cpu=on_cpu), UNKNOWN)


def _columns(process: ProcessTrace, every: Events) -> dict[str, NDArray[Any]]:
    timed = every.take(every.is_timed)
    rows = timed.take(np.argsort(timed.start, kind="stable"))
    names = np.array(process.names, object)
    threads, agents, rank = process.threads, process.agents, process.info.rank
    texts = {"name": names[rows.name]}
    numbers = {
        "start_ns": rows.start,
        "end_ns": rows.end,
        "duration_ns": rows.duration,
        "step": _step_at(process, rows.start, on_cpu=not isinstance(rows, Work)),
        "correlation_id": rows.stack_id,
        "pid": np.full(len(rows), process.info.pid),
        "rank": np.full(len(rows), NULL if rank is None else rank),
        "tid": map_rows(lambda t: threads[t].system_tid if t in threads else NULL, rows.thread),
    }
    if isinstance(rows, Regions):
        texts["category"] = names[rows.category]
        numbers["parent_correlation_id"] = rows.parent_stack_id
    if isinstance(rows, Work):
        numbers["gpu"] = map_rows(lambda a: agents[a].index if a in agents else NULL, rows.agent)
        numbers |= {"stream": rows.stream, "queue": rows.queue}
    if isinstance(rows, Kernels):
        numbers["dispatch_id"] = rows.dispatch_id
    if isinstance(rows, Copies):
        numbers["bytes"] = rows.size
    return texts | {key: np.where(value == NULL, UNKNOWN, value) for key, value in numbers.items()}
