"""Which marker range was each call made in?"""

from collections.abc import Iterable

import numpy as np

from gputap._native.graph import innermost
from gputap._native.sqlite import Ints
from gputap.model import MARKER_CATEGORY
from gputap.store.catalog import Catalog
from gputap.store.columns import Regions, SortedIndex, find_rows, pick
from gputap.store.tables import Tables


def enclosing_markers(catalog: Catalog, parts: Iterable[tuple[Tables, Regions]]) -> SortedIndex:
    """The name of the innermost marker range around each region, by its stack_id.

    `parts` are in time order. Where a region names no parent, its thread and time decide.
    """
    pieces, unended = [], np.empty((4, 0), np.int64)
    for tables, every in parts:
        is_marker = every.category == catalog.code(MARKER_CATEGORY)
        ranges = _usable(catalog, tables, every.take(is_marker & every.is_timed))
        ranges = np.concatenate([unended, ranges], axis=1)
        name = np.where(is_marker, every.name, 0)
        is_outermost = ~is_marker & (every.parent_stack_id == 0)
        name[is_outermost] = _names_at(ranges, every.take(is_outermost))
        pieces.append(
            np.stack([every.stack_id, every.parent_stack_id, name])[:, every.stack_id > 0]
        )
        unended = ranges[:, ranges[2] > every.start.max(initial=0)]

    stack_id, parent_id, name = np.concatenate(pieces, axis=1)
    parent = find_rows(stack_id, parent_id)
    # Each round doubles how far a row has looked.
    for _ in range(len(name).bit_length()):
        unnamed = np.flatnonzero((name == 0) & (parent >= 0))
        name[unnamed], parent[unnamed] = name[parent[unnamed]], parent[parent[unnamed]]
    return SortedIndex(stack_id[name > 0], name[name > 0])


def _usable(catalog: Catalog, tables: Tables, ranges: Regions) -> Ints:
    """Rows of threads, starts, ends and names. Older recordings lack the ends of NCCL's ranges."""
    (is_open,) = tables.of_events("gputap_call", ranges.event_id, "is_open")
    nccl = [code for code in np.unique(ranges.name) if catalog.names[code].startswith("nccl")]
    ranges = ranges.take((is_open != 1) | ~np.isin(ranges.name, nccl))
    return np.stack([ranges.thread, ranges.start, ranges.end, ranges.name])


def _names_at(ranges: Ints, calls: Regions) -> Ints:
    found = np.zeros(len(calls), np.int64)
    for thread in np.intersect1d(ranges[0], calls.thread):
        _, start, end, name = ranges[:, ranges[0] == thread]
        order, rows = np.lexsort((-end, start)), np.flatnonzero(calls.thread == thread)
        rows = rows[np.argsort(calls.start[rows], kind="stable")]
        found[rows] = pick(name[order], innermost(start[order], end[order], calls.start[rows]), 0)
    return found
