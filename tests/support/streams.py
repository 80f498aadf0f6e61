"""Compares what a stream gave with the database of the same recording."""

from collections import Counter

import numpy as np

import gputap

# A stream numbers no steps, and has its own ids for operators.
OWN_COLUMNS = ("step", "id", "parent_id")


def joined(batches, name):
    tables = [batch.table(name) for batch in batches]
    return {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}


def rows_of(table, without=()):
    keys = [key for key in table if key not in (*OWN_COLUMNS, *without)]
    return Counter(map(repr, zip(*(table[key].tolist() for key in keys), strict=True)))


def assert_same(batches, databases, name, without=()):
    """Returns the number of rows."""
    streamed, stored = joined(batches, name), gputap.open(*databases).table(name)
    assert {k: v.dtype for k, v in streamed.items()} == {k: v.dtype for k, v in stored.items()}
    ours, theirs = rows_of(streamed, without), rows_of(stored, without)
    assert (list(ours - theirs)[:3], list(theirs - ours)[:3]) == ([], [])
    return ours.total()
