"""A trace's events as whole columns, with names and ids resolved, for people who script."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.analysis.attribution import attribute
from gputap.analysis.tables.model import MODEL_TABLES, Columns, origin_columns
from gputap.errors import UsageError
from gputap.model import NULL
from gputap.store.columns import Copies, Events, Kernels, Regions, Work, map_rows, pick
from gputap.store.counter_samples import CounterSamples, counter_sets, sample_chunks
from gputap.store.counters import Series, every_series
from gputap.store.reader import ProcessTrace
from gputap.store.steps import find_steps

if TYPE_CHECKING:
    import pandas

TABLES = (
    "kernels",
    "copies",
    "regions",
    "marks",
    "metrics",
    "counters",
    "operators",
    "allocations",
    "collectives",
)
UNKNOWN = -1


def read_table(processes: Sequence[ProcessTrace], name: str) -> dict[str, NDArray[Any]]:
    if name not in TABLES:
        raise UsageError(f"there is no table {name!r}; choose from {', '.join(TABLES)}")
    if name == "metrics":
        none = Series("", "", NULL, NULL, np.empty(0, np.int64), np.empty(0))
        pieces = [_values(p, series) for p in processes for series in (none, *every_series(p))]
    elif name == "counters":
        pieces = [piece for process in processes for piece in _counters(process)]
    elif name in MODEL_TABLES:
        pieces = [_finished(process, *MODEL_TABLES[name](process)) for process in processes]
    else:
        pieces = [_columns(process, getattr(process, name)) for process in processes]
    return joined(pieces)


def joined(pieces: Sequence[Columns]) -> Columns:
    if len(pieces) == 1:
        return pieces[0]
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}


def as_dataframe(table: Columns) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError as error:
        raise UsageError("this needs pandas: pip install 'gputap[pandas]'") from error
    return pandas.DataFrame(table)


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


def _counters(process: ProcessTrace) -> Iterator[dict[str, NDArray[Any]]]:
    """A row for each sample and counter. The first piece is empty, and gives the columns."""
    none = np.empty(0, np.int64)
    yield _samples(process, NULL, CounterSamples([], none, none, np.empty((0, 0))))
    for counter_set in counter_sets(process.tables):
        for samples in sample_chunks(process.tables, counter_set):
            yield _samples(process, counter_set.agent, samples)


def _samples(process: ProcessTrace, row: int, samples: CounterSamples) -> dict[str, NDArray[Any]]:
    agent, rank, count = process.agents.get(row), process.info.rank, samples.values.size
    of_counter = {
        key: np.array([getattr(counter, key) for counter in samples.counters], kind)
        for key, kind in (("name", object), ("title", object), ("unit", object), ("is_sum", bool))
    }
    of_sample = {"start_ns": samples.start, "end_ns": samples.end}
    of_sample["step"] = _step_at(process, samples.start, on_cpu=False)
    return {
        **{key: np.tile(column, len(samples)) for key, column in of_counter.items()},
        **{key: np.repeat(column, len(samples.counters)) for key, column in of_sample.items()},
        "value": samples.values.ravel(),
        "pid": np.full(count, process.info.pid),
        "rank": np.full(count, UNKNOWN if rank is None else rank),
        "gpu": np.full(count, agent.index if agent else UNKNOWN),
    }


def _finished(process: ProcessTrace, time: Ints, thread: Ints, own: Columns) -> Columns:
    """Adds the columns that every table of the host's events has, and sorts by time."""
    threads, rank = process.threads, process.info.rank
    columns = own | {
        "step": _step_at(process, time, on_cpu=True),
        "pid": np.full(len(time), process.info.pid),
        "rank": np.full(len(time), NULL if rank is None else rank),
        "tid": map_rows(lambda t: threads[t].system_tid if t in threads else NULL, thread),
    }
    order = np.argsort(time, kind="stable")
    return {
        key: (column if column.dtype == object else np.where(column == NULL, UNKNOWN, column))[
            order
        ]
        for key, column in columns.items()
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
        texts |= origin_columns(process, attribute(process).of_work(rows))
    if isinstance(rows, Kernels):
        numbers["dispatch_id"] = rows.dispatch_id
    if isinstance(rows, Copies):
        numbers["bytes"] = rows.size
    return texts | {key: np.where(value == NULL, UNKNOWN, value) for key, value in numbers.items()}
