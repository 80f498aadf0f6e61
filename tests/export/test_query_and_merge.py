import csv
import shutil

import pytest

from gputap.api import Trace
from gputap.errors import TraceError
from gputap.store import merge
from support.cli import gputap, gputap_json, refusal
from support.database import assert_sound, sql
from support.recording import recording


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """More than the ten databases that SQLite can attach."""
    folder = tmp_path_factory.mktemp("many")
    for pid in range(100, 1300, 100):
        with recording(folder / f"{pid}.db", pid) as trace:
            trace.kernel("=k|", 10, 10 + pid, trace.call("launch", 1, 2))
    return folder


def test_a_query_sees_every_process(many, monkeypatch):
    monkeypatch.setattr(merge, "_TERMS", 3)
    query = """SELECT k.pid, k.duration FROM kernels k
               JOIN regions r ON (r.guid, r.stack_id) = (k.guid, k.stack_id) ORDER BY 1"""
    assert Trace(many).query(query) == [{"pid": n, "duration": n} for n in range(100, 1300, 100)]


def test_query_formats_and_scripts(many, tmp_path):
    (tmp_path / "a.sql").write_text(
        "CREATE TEMP VIEW mine AS SELECT * FROM top_kernels", "utf-8-sig"
    )
    query = ["query", many, "--script", tmp_path / "a.sql", "--pid", "100,200", "--query"]
    query.append("SELECT name, total_calls AS n, x'ff' AS raw FROM mine")
    assert gputap_json(*query)["rows"] == [{"name": "=k|", "n": 2, "raw": "ff"}]
    assert gputap(*query).stdout.splitlines()[3].split() == ["=k|", "2", "ff"]
    gputap(*query, "--format", "csv", "md", "-d", tmp_path, "-o", "q")
    assert (tmp_path / "q.csv").read_text() == '"name","n","raw"\n"\'=k|",2,"ff"\n'
    assert (tmp_path / "q.md").read_text().endswith("| =k\\| | 2 | ff |\n")


@pytest.mark.parametrize(
    "statement",
    [
        "DROP VIEW kernels",
        "DELETE FROM rocpd_region",
        "CREATE TABLE mine (a)",
        "ATTACH '{folder}/new.db' AS new",
        "VACUUM INTO '{folder}/new.db'",
        "PRAGMA journal_mode = WAL",
        "SELECT 1; DROP VIEW kernels",
        "SELEC",
    ],
)
def test_a_query_changes_nothing(many, tmp_path, statement):
    path = shutil.copy(many / "100.db", tmp_path / "a.db")
    with pytest.raises(TraceError, match="the query failed"):
        Trace(path).query(statement.format(folder=tmp_path))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == (many / "100.db").read_bytes()


def test_a_merge_of_every_dialect_equals_its_inputs(corpus, many, tmp_path):
    inputs = [*sorted(corpus.glob("rocpd/*.db")), many / "100.db"]
    gputap("merge", "-i", *inputs, "-d", tmp_path)
    merged = tmp_path / "merged.db"
    assert Trace(merged).summary() == Trace(*inputs).summary()
    for view in ("kernels", "regions", "region_args", "rocpd_pmc_event"):
        counts = [sql(path, f"SELECT count(*) FROM {view}")[0][0] for path in (merged, *inputs)]
        assert counts[0] == sum(counts[1:])
    assert sql(merged, "SELECT count(*) > 0 FROM kernel_symbols") == [(1,)]


def test_a_schema_that_was_parked_comes_back_whole(many, tmp_path, monkeypatch):
    (plain,) = Trace(many).export("rocpd", tmp_path, "plain")
    monkeypatch.setattr(merge, "_SCHEMA_ROWS", 100)
    (parked,) = Trace(many).export("rocpd", tmp_path, "parked")
    assert_sound(parked)
    for query in ("type, name, sql FROM sqlite_master", "* FROM sqlite_sequence", "* FROM kernels"):
        assert set(sql(parked, f"SELECT {query}")) == set(sql(plain, f"SELECT {query}"))


def test_a_merged_file_merges_again(many, tmp_path):
    gputap("merge", many, "-d", tmp_path, "--pid", "100,200")
    gputap("merge", tmp_path / "merged.db", many / "300.db", "-o", tmp_path / "again.db")
    assert_sound(tmp_path / "again.db")
    assert sql(tmp_path / "again.db", "SELECT total_calls FROM top_kernels") == [(3,)]
    assert "is one of the inputs" in refusal("merge", tmp_path / "merged.db", "-d", tmp_path)


def test_summary_as_csv_and_markdown(many):
    options = ["summary", "-i", many, "--pid", "100,300", "--domain-summary", "--summary-by-rank"]
    rows = list(csv.DictReader(gputap(*options, "-f", "csv").stdout.splitlines()))
    kernels = {r["Process_Id"]: r["DURATION (nsec)"] for r in rows if r["Table"] == "kernels"}
    assert kernels == {"": "400", "100": "100", "300": "300"}
    assert {r["Name"] for r in rows} == {"'=k|", "launch", "kernel_dispatch", "cuda_api"}
    markdown = gputap(*options, "--region-categories", "MARKER", "-f", "md").stdout
    assert "| =k\\| | 2 | 400 | 200.0 | 100.0 | 100 | 300 | 141 |" in markdown
    assert "launch" not in markdown


def test_rocpds_flags_are_taken(many, tmp_path):
    flags = "--automerge-limit 4 --perfetto-backend inprocess --perfetto-buffer-size 1024"
    flags += " --no-annotate-kfd --annotate-args --agent-index-value type-relative"
    environment = {"ROCPD_OUTPUT_PATH": str(tmp_path), "ROCPD_OUTPUT_NAME": "mine"}
    gputap("convert", "-i", many / "100.db", "-f", "CSV,pftrace", *flags.split(), env=environment)
    assert (tmp_path / "mine_results.pftrace").exists()
    assert '"GPU 0"' in (tmp_path / "mine_kernel_trace.csv").read_text()


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("convert --perfetto-backend system", "--perfetto-backend system"),
        ("convert -f csv perfetto", "'perfetto'"),
        ("summary -f pdf", "'pdf'"),
        ("query --query 1 --email-to me", "--email-to"),
        ("query --query 1 --format dashboard", "'dashboard'"),
    ],
)
def test_flags_that_we_lack_are_refused_by_name(many, command, named):
    assert named in refusal(*command.split(), "-i", many, status=2)
