"""Stores what tracing added to the launches of CUDA graphs, so that analyses can take it out."""

import sqlite3
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

import numpy as np

from gputap.analysis.graph.calls import outermost_calls, split_regions
from gputap.analysis.graph.overhead import (
    GRAPH_COST_TABLE,
    GraphCost,
    estimate_graph_costs,
    graph_launch_samples,
)
from gputap.analysis.graph.work import read_work
from gputap.errors import TraceError
from gputap.store.reader import ProcessTrace, read_database
from gputap.store.tables import quote

# A median needs no more, and ingest should not read a large database a second time.
_SAMPLED_PARTS = 4


def store_graph_costs(database: Path) -> None:
    """Takes a database that is otherwise finished."""
    (process,) = read_database(database)
    if process.tables.is_empty("gputap_graph_node"):
        return
    rows = list(map(astuple, _sampled_costs(process)))
    insert = f"INSERT INTO {quote(GRAPH_COST_TABLE + process.tables.suffix)} VALUES (?, ?, ?, ?, ?)"
    try:
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.executemany(insert, rows)
    except sqlite3.Error as error:
        raise TraceError(f"cannot write {database}: {error}") from error


def _sampled_costs(process: ProcessTrace) -> list[GraphCost]:
    parts, samples = list(process.parts()), []
    for part in parts[:: -(-len(parts) // _SAMPLED_PARTS)]:
        calls = outermost_calls(part, *split_regions(part))
        durations, nodes, kernel_launches = graph_launch_samples(
            part, calls, read_work(part, calls)
        )
        # The last launch may have nodes in the next part.
        whole = slice(None if part is parts[-1] else -1)
        samples.append((durations[whole], nodes[whole], kernel_launches))
    return estimate_graph_costs(*map(np.concatenate, zip(*samples, strict=True)))
