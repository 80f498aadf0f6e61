"""What AMD's `rocpd` and Optiq need of a database. They drop a row that lacks it, or crash."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

THREAD, AGENT, STRING = "rocpd_info_thread", "rocpd_info_agent", "rocpd_string"
EVENT, QUEUE, STREAM = "rocpd_event", "rocpd_info_queue", "rocpd_info_stream"
WORK = {"tid": THREAD, "queue_id": QUEUE, "stream_id": STREAM, "event_id": EVENT}
MUST_EXIST = {
    "rocpd_kernel_dispatch": {
        **WORK,
        "agent_id": AGENT,
        "region_name_id": STRING,
        "kernel_id": "rocpd_info_kernel_symbol",
    },
    "rocpd_memory_copy": {**WORK, "src_agent_id": AGENT, "dst_agent_id": AGENT, "name_id": STRING},
    "rocpd_memory_allocate": WORK,
    "rocpd_region": {"tid": THREAD, "name_id": STRING, "event_id": EVENT},
    "rocpd_sample": {"track_id": "rocpd_track", "event_id": EVENT},
    "rocpd_track": {"tid": THREAD, "pid": "rocpd_info_process"},
    "rocpd_event": {"category_id": STRING},
    "rocpd_pmc_event": {"pmc_id": "rocpd_info_pmc", "event_id": EVENT},
    "rocpd_info_pmc": {"agent_id": AGENT},
    "rocpd_info_code_object": {"agent_id": AGENT},
    QUEUE: {"pid": "rocpd_info_process"},
}
FAULTS = {
    "an allocation on no agent": """SELECT id FROM rocpd_memory_allocate{s} WHERE type != 'FREE'
        AND ifnull(agent_id, -1) NOT IN (SELECT id FROM rocpd_info_agent{s})""",
    "an agent with no name or number": """SELECT id FROM rocpd_info_agent{s}
        WHERE ifnull(name, '') = '' OR absolute_index IS NULL""",
    "an agent with details of ours": "SELECT id FROM rocpd_info_agent{s} WHERE extdata != '{{}}'",
    "a process with no command": """SELECT id FROM rocpd_info_process{s}
        WHERE trim(ifnull(command, '')) = ''""",
    "a process that ends but is not finalized": """SELECT id FROM rocpd_info_process{s}
        WHERE "end" NOT NULL AND fini IS NULL""",
    "a process whose row is not its pid": "SELECT id FROM rocpd_info_process{s} WHERE id != pid",
    "a category that is no SQL name": """SELECT string FROM rocpd_string{s}
        WHERE id IN (SELECT category_id FROM rocpd_event{s})
        AND (string NOT GLOB '[A-Za-z]*' OR string GLOB '*[^A-Za-z0-9_]*')""",
}
SHARED_THREADS = """SELECT 1 FROM rocpd_info_thread GROUP BY id HAVING count(DISTINCT pid) > 1"""
MARKERS = """SELECT DISTINCT name, extdata FROM {} WHERE category LIKE 'MARKER%'"""


def faults_for_amd(path):
    """Of a file that gputap wrote, or of a merge of such files."""
    uri = Path(path).absolute().as_uri() + "?mode=ro&immutable=1"
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        suffixes = connection.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
        faults = {
            fault
            for (suffix,) in suffixes.fetchall()
            for fault, query in _queries(suffix)
            if connection.execute(query).fetchone()
        }
        if connection.execute(SHARED_THREADS).fetchone():
            faults.add("processes that share a thread's row id")
        for view in ("regions", "samples"):
            for name, extdata in connection.execute(MARKERS.format(view)):
                if json.loads(extdata) != {"message": name}:
                    faults.add("a marker with no message")
    return sorted(faults)


def _queries(suffix):
    for table, columns in MUST_EXIST.items():
        for column, target in columns.items():
            missing = f"{column} IS NULL OR {column} NOT IN (SELECT id FROM {target}{suffix})"
            yield f"{table}.{column}", f"SELECT id FROM {table}{suffix} WHERE {missing}"
    for fault, query in FAULTS.items():
        yield fault, query.format(s=suffix)
