import re

import numpy as np
import pytest

from gputap.model import NULL, Loss
from gputap.store import rocpd
from gputap.store.reader import read_database
from gputap.store.writer import Machine, create_database
from support.database import assert_sound, sql


@pytest.fixture
def written(tmp_path):
    path = tmp_path / "odd ?#% name" / "a_results.db"
    with create_database(path) as writer:
        writer.describe_process(Machine("host"), 42, command="it's")
        writer.insert("rocpd_info_thread", id=[1, 2], tid=[42, 43], name=["main", None])
        ids = np.arange(1, 301)
        events = writer.add_events(300, category_id=writer.string("CUDA_RUNTIME_API"), stack_id=ids)
        name = writer.string("cudaFree")
        writer.insert("rocpd_region", tid=1, start=ids, end=ids * 2, name_id=name, event_id=events)
        writer.insert("gputap_call", id=events[:2], vendor_id=np.array([7, NULL]))
        writer.lose("dropped", 2)
        writer.lose("dropped", 3)
    return path


def shape(path, table):
    ((suffix,),) = sql(path, "SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
    name = table + suffix
    ((text,),) = sql(path, "SELECT sql FROM sqlite_master WHERE name = ?", name)
    described = (
        sql(path, "SELECT * FROM pragma_table_info(?)", name),
        sorted(row[2:] for row in sql(path, "SELECT * FROM pragma_foreign_key_list(?)", name)),
        sql(path, "SELECT origin FROM pragma_index_list(?)", name),
        re.findall(r"CHECK \(.*?\)\)|AUTOINCREMENT", text),
    )
    return repr(described).replace(suffix, "").replace(suffix[1:].replace("_", "-"), "")


def test_tables_equal_rocprofv3s(written, corpus):
    for theirs in corpus.glob("rocpd/v3-*.db"):
        for table in rocpd.TABLE_COLUMNS:
            assert shape(written, table) == shape(theirs, table), (theirs.name, table)


def test_rows_come_back(written):
    assert_sound(written)
    (process,) = read_database(written)
    assert process.regions.duration.tolist() == list(range(1, 301))
    assert {process.names[code] for code in process.regions.category} == {"cuda_api"}
    assert process.info.command == "it's"
    assert process.losses == [Loss("dropped", 5)]
    assert sql(written, "SELECT vendor_id FROM gputap_call") == [(7,), (None,)]
    assert sql(written, "SELECT count(*), max(tid) FROM regions") == [(300, 42)]


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError), create_database(tmp_path / "a.db"):
        raise ZeroDivisionError
    assert list(tmp_path.iterdir()) == []


def test_reader_agrees_with_amds_views(corpus):
    for path in corpus.glob("rocpd/*.db"):
        (process,) = read_database(path)
        for view, rows in (("regions", process.regions), ("kernels", process.kernels)):
            expected = sql(path, f"SELECT count(*), total(duration), total(stack_id) FROM {view}")
            assert [(len(rows), rows.duration.sum(), rows.stack_id.sum())] == expected


def test_a_small_process_makes_a_small_file(tmp_path):
    with create_database(tmp_path / "small.db") as writer:
        writer.describe_process(Machine("node"), 7)
    assert (tmp_path / "small.db").stat().st_size < 300_000
    assert_sound(tmp_path / "small.db")
