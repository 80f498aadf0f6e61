"""Gives each CPU sample its thread and its stack."""

from collections.abc import Iterator

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.search import groups
from gputap.ingest.context import Context
from gputap.ingest.cpu_stacks import CpuStacks
from gputap.ingest.threads import Threads
from gputap.model import NULL, decode_text
from gputap.spool.records import Records, Rows, split
from gputap.store.columns import distinct_rows


def write_cpu_samples(context: Context, threads: Threads) -> None:
    # A thread's end may be in a later file than its samples.
    for records in _files(context):
        _read_facts(context, threads, records)
    pauses = np.array(context.pauses(), np.int64).reshape(-1, 2)
    for records in _files(context):
        _write(context, threads, records, pauses)


def _files(context: Context) -> Iterator[Records]:
    return context.read(context.spool.cpu_segments())


def _read_facts(context: Context, threads: Threads, records: Records) -> None:
    for row in records.rows("CpuThread").dicts():
        name = decode_text(row["name"]) or None
        threads.saw_life(row["thread"], row["start"] or None, row["end"] or None, name)
    context.saw(np.empty(0, np.int64), records.rows("CpuThread")["end"])
    context.saw(np.empty(0, np.int64), records.rows("CpuSample")["time"])
    losses = records.rows("CpuLoss")
    for count, text in zip(losses["count"].tolist(), split(losses.tails()), strict=True):
        name, _, detail = decode_text(text).partition("\0")
        context.writer.lose(name, count, detail)
    for text in split(records.rows("CpuNote").tails()):
        context.writer.note("cpu_sampling", decode_text(text))


def _write(context: Context, threads: Threads, records: Records, pauses: Ints) -> None:
    samples = records.rows("CpuSample")
    time, weight = _outside_pauses(samples, pauses)
    thread = np.full(len(samples), -1)
    for tid, rows in groups(samples["thread"]):
        thread[rows] = threads.rows_at(tid, time[rows])
    context.writer.lose(
        "cpu_samples_outside_threads",
        int(np.count_nonzero((weight > 0) & (thread < 0))),
        "no thread with their id was known to be alive at their time",
    )
    kept = (weight > 0) & (thread >= 0)
    samples = samples.take(kept)
    if not len(samples):
        return
    stacks = CpuStacks(records, context.writer)
    group, distinct = distinct_rows(samples["native"], samples["python"], samples["flags"])
    counts = np.bincount(group).tolist()
    ids = np.array([stacks.add(n, *row) for row, n in zip(distinct, counts, strict=True)])[group]
    stacks.finish()
    has_gil = samples.flag("CpuSample.HasGil")
    context.writer.insert(
        "gputap_cpu_sample",
        tid=thread[kept],
        timestamp=time[kept],
        call_stack_id=ids[:, 0],
        native_stack_id=ids[:, 1],
        weight_ns=weight[kept],
        is_running=samples.flag("CpuSample.IsRunning").astype(np.int64),
        wants_cpu=samples.flag("CpuSample.IsQueued").astype(np.int64),
        holds_gil=np.where(has_gil, samples.flag("CpuSample.HoldsGil"), NULL),
        wants_gil=np.where(has_gil, samples.flag("CpuSample.WantsGil"), NULL),
    )


def _outside_pauses(samples: Rows, pauses: Ints) -> tuple[Ints, Ints]:
    """Each sample's time and weight. A wait is cut to the time recorded; a paused one weighs 0."""
    time, weight = samples["time"], samples["weight_ns"]
    if not len(pauses):
        return time, weight
    next_pause = np.searchsorted(pauses[:, 0], time, "right")
    resumed = np.maximum.accumulate(np.append(0, pauses[:, 1]))[next_pause]
    start = np.maximum(time, resumed)
    # The last pause may last until the recording's end, where the last sample lies.
    is_paused = time <= resumed
    end = np.minimum(time + weight, np.append(pauses[:, 0], 2**63 - 1)[next_pause])
    is_instant = samples.flag("CpuSample.IsRunning") | samples.flag("CpuSample.IsQueued")
    return start, np.where(is_instant, weight * ~is_paused, end - start)
