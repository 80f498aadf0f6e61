import sqlite3
from contextlib import closing
from pathlib import Path


def databases(folder):
    return sorted(Path(folder).rglob("*_results.db"))


def sql(path, query, *parameters):
    uri = Path(path).absolute().as_uri() + "?mode=ro&immutable=1"
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        return connection.execute(query, parameters).fetchall()


def assert_sound(path):
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    assert sql(path, "PRAGMA foreign_key_check") == []
