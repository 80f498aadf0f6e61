"""Binds each wait for an event to the call that recorded it."""

import enum
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints, Kind
from gputap.analysis.graph.calls import Calls
from gputap.analysis.graph.search import Mask, last_before, numbered
from gputap.model import NULL
from gputap.runtime_calls import HOST_SYNCS, Role
from gputap.store.columns import look_up, pick
from gputap.store.reader import ProcessTrace

_SYNC_COLUMNS = "agent_id stream_id gpu_event sync_id record_stack_id record_stream_id"


class Evidence(enum.IntEnum):
    UNKNOWN = 0
    INFERRED = 1
    RECORDED = 2


@dataclass(frozen=True)
class SyncRecords:
    """The runtime's report on each call: the columns of gputap_sync, NULL where it said none."""

    is_given: Mask
    agent: Ints
    stream: Ints
    event: Ints
    sync_id: Ints
    record: Ints
    """A row of `Calls`, or -1."""


def read_sync_records(process: ProcessTrace, calls: Calls) -> SyncRecords:
    kinds: dict[str, Kind] = dict.fromkeys(["stack_id", *_SYNC_COLUMNS.split()], "int")
    syncing = (Role.RECORD, Role.STREAM_WAIT, *HOST_SYNCS)
    low, high = calls.id_range(calls.having(*syncing))
    where = f"stack_id BETWEEN {low} AND {high}"
    stack_id, *columns = process.tables.arrays("gputap_sync", kinds, where)
    if len(stack_id) == 0:
        none = [np.broadcast_to(value, len(calls)) for value in (False, NULL, NULL, NULL, NULL, -1)]
        return SyncRecords(*none)
    rows = calls.find(stack_id)
    # A query of an event has a sync record too, but does not wait.
    kept = np.isin(pick(calls.role, rows), syncing)
    given = np.full(len(calls), -1)
    given[rows[kept]] = np.flatnonzero(kept)
    agent, stream, event, sync_id = (pick(column, given) for column in columns[:4])
    record = pick(calls.find(columns[4]), given, -1)
    record[record >= np.arange(len(calls))] = -1

    # Kineto describes a record only on the waits that bind to it.
    waits = np.flatnonzero(record >= 0)
    waits = waits[stream[record[waits]] == NULL]
    stream[record[waits]] = columns[5][given[waits]]
    agent[record[waits]] = agent[waits]
    return SyncRecords(given >= 0, agent, stream, event, sync_id, record)


def record_calls(calls: Calls) -> Ints:
    return np.flatnonzero(
        (calls.role == Role.RECORD) | ((calls.role == Role.LAUNCH) & (calls.event > 0))
    )


def bind(calls: Calls, syncs: SyncRecords, waits: Ints) -> tuple[Ints, Ints]:
    """The record call of each wait, or -1, and the `Evidence` for it."""
    records = record_calls(calls)
    found = syncs.record[waits]
    event, sync_id = syncs.event, syncs.sync_id
    if np.any(sync_id[records] != NULL):
        keys = numbered(*(np.r_[column[records], column[waits]] for column in (event, sync_id)))
        matched = look_up(keys[: len(records)], records, keys[len(records) :], -1)
        found = np.where((found < 0) & (sync_id[waits] != NULL), matched, found)
    changes = np.concatenate([records, calls.having(Role.EVENT_RESET)])
    latest = np.where(calls.event[waits] > 0, _last_with(calls.event, changes, waits), -1)
    is_reset = pick(calls.role, latest) == Role.EVENT_RESET
    # Older runtimes number an event, but not each of its records.
    is_numbered = (found < 0) & (sync_id[waits] == NULL) & (event[waits] != NULL) & ~is_reset
    found[is_numbered] = _last_with(event, records, waits[is_numbered])
    evidence = np.where(found >= 0, Evidence.RECORDED, Evidence.UNKNOWN)

    is_inferred = (found < 0) & (latest >= 0) & ~is_reset
    found[is_inferred] = latest[is_inferred]
    evidence[is_inferred] = Evidence.INFERRED
    return found, evidence


def _last_with(key: Ints, rows: Ints, waits: Ints) -> Ints:
    """For each wait, the last of `rows` before it that has its key."""
    if len(waits) == 0:
        return waits
    keys = numbered(key[np.concatenate([rows, waits])])
    return pick(rows, last_before(keys[: len(rows)], rows, keys[len(rows) :], waits), -1)
