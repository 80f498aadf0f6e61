import csv
import sqlite3
from contextlib import closing

import pytest

import gputap
from gputap.analysis.gpu_hotspots import gpu_hotspots
from gputap.analysis.hotspots import hotspots
from gputap.export.csv.pc_samples import write_pc_samples_csv
from gputap.store.reader import read_database
from gputap.store.schema import suffix_of
from gputap.store.writer import Machine, create_database

STALLED = "smsp__pcsamp_warps_issue_stalled_"


def record(path):
    with create_database(path) as writer:
        writer.describe_process(Machine("host"), 42)
        writer.insert(
            "gputap_instruction",
            id=[1, 2, 3],
            code_object_id=[1, 1, None],
            offset=[0, 0x20, 2**63 + 1],
            kernel=["void k<1>(float*)", "void k<1>(float*)", None],
            text=["LDG.E R2", "STG.E R4", None],
            file=["/src/k.cu", "/src/k.cu", None],
            line=[7, 7, None],
            source_text=["=cmd|\x1b[2J", "=cmd|\x1b[2J", None],
        )
        load, run = writer.strings([STALLED + "long_scoreboard", STALLED + "selected"])
        writer.insert(
            "gputap_pc_sample",
            instruction_id=[1, 2, 2, 2, 3],
            timestamp=[10, 11, 12, 13, None],
            dispatch_id=[4, None, None, None, None],
            stack_id=[9, None, None, None, None],
            stall_id=[run, load, load, run, None],
            exec_mask=[2**64 - 1, None, None, None, None],
            samples=[5, 50, 30, 14, 1],
        )
        writer.lose("pc_samples_without_pc", 3, "in a graph")
        writer.lose("other", 1)
    return read_database(path)


@pytest.fixture
def processes(tmp_path):
    return record(tmp_path / "a.db")


def test_samples_add_up_by_instruction_and_line_over_processes(processes, tmp_path):
    found = gpu_hotspots(processes + record(tmp_path / "b.db"))
    assert [(i.offset, i.samples, i.stalls) for i in found.gpu] == [
        (0x20, 188, {"long_scoreboard": 160, "selected": 28}),
        (0, 10, {"selected": 10}),
        (2**63 + 1, 2, {}),
    ]
    assert [(line.source, line.samples) for line in found.gpu_lines] == [("/src/k.cu:7", 198)]
    assert [(loss.name, loss.count) for loss in found.gpu_losses] == [("pc_samples_without_pc", 6)]


def test_the_table_says_why_in_plain_words(processes, capsys):
    hotspots(processes).show()
    printed = capsys.readouterr().out
    for text in ("99.0%", "k.cu:7", "81% long_scoreboard", "(unknown)", "\\x1b"):
        assert text in printed
    assert "long_scoreboard: waiting for a load" in printed
    assert "(3 PC samples, 2.9%)" in printed
    assert "\x1b" not in printed


def test_a_window_says_that_it_leaves_out_no_untimed_sample(processes, tmp_path):
    whole = gputap.open(tmp_path / "a.db")
    assert not whole.hotspots().notes
    window = whole.select(12)
    assert window.hotspots().gpu_samples == 30 + 14 + 1
    assert "the time window does not apply" in str(window.hotspots())
    with pytest.warns(gputap.GputapWarning, match="the time window does not apply"):
        window.export("csv", tmp_path / "out")


def test_the_csv_leaves_empty_what_is_unknown(processes, tmp_path):
    path = tmp_path / "samples.csv"
    assert write_pc_samples_csv(processes, path)
    with path.open() as file:
        rows = [list(row.values())[:-1] for row in csv.DictReader(file)]
    assert rows[0] == [
        *("10", str(2**64 - 1), "4", "LDG.E R2", "/src/k.cu:7", "9", "1", "0x0"),
        *("void k<1>(float*)", "'=cmd|\x1b[2J", STALLED + "selected", "5", "42"),
    ]
    assert rows[-1] == [*[""] * 7, "0x8000000000000001", "", "", "", "1", "42"]


def test_amds_own_tables_are_read(tmp_path):
    path = tmp_path / "a.db"
    with create_database(path) as writer:
        writer.describe_process(Machine("host"), 42)
    assert not write_pc_samples_csv(read_database(path), tmp_path / "none.csv")
    suffix = suffix_of(writer.guid)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"""
            CREATE TABLE rocpd_disassembly_data{suffix}
                (code_object_id, code_object_offset, instruction, comment);
            INSERT INTO rocpd_disassembly_data{suffix} VALUES (1, 64, 's_waitcnt', 'k.hip:3');
            CREATE TABLE rocpd_gpu_pc_sample{suffix} (timestamp, dispatch_id, correlation_id,
                exec_mask, code_object_id, code_object_offset, wave_issued, stall_reason);
            INSERT INTO rocpd_gpu_pc_sample{suffix} VALUES (1, 1, 1, '255', 1, 64, 0, 3),
                (2, 1, 1, '255', 1, 64, 1, 8), (3, 1, 1, '255', 0, 64, NULL, NULL);
        """)
    found = gpu_hotspots(read_database(path))
    assert [(i.instruction, i.source, i.stalls) for i in found.gpu] == [
        ("s_waitcnt", "k.hip:3", {"waitcnt": 1, "issued": 1}),
        (None, None, {}),
    ]
