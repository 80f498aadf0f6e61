import os
import sqlite3
from contextlib import closing
from pathlib import Path

from support.amd_readers import faults_for_amd


def files_under(folder, ending):
    """Path.rglob fails if a spool is removed meanwhile."""
    walk = os.walk(folder)
    return sorted(
        Path(at, name) for at, _, names in walk for name in names if name.endswith(ending)
    )


def databases(folder):
    return files_under(folder, "_results.db")


def sql(path, query, *parameters):
    uri = Path(path).absolute().as_uri() + "?mode=ro&immutable=1"
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        return connection.execute(query, parameters).fetchall()


def assert_sound(path):
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    assert sql(path, "PRAGMA foreign_key_check") == []


def only_database(folder):
    (path,) = databases(folder)
    assert_sound(path)
    faults = faults_for_amd(path)
    assert not faults, faults
    return path


def counts(path, view):
    return dict(sql(path, f"SELECT name, count(*) FROM {view} GROUP BY name"))


def losses(path):
    return dict(sql(path, "SELECT name, count FROM gputap_loss"))


def notes(path):
    return " ".join(text for (text,) in sql(path, "SELECT text FROM gputap_note"))


def arguments(path, name):
    """Of each region with this name, in time order."""
    regions = sql(path, "SELECT event_id FROM regions WHERE name = ? ORDER BY start", name)
    found = {event: {} for (event,) in regions}
    for event, key, value in sql(path, "SELECT event_id, name, value FROM rocpd_arg"):
        if event in found:
            found[event][key] = value
    return list(found.values())
