"""Databases that are sound to SQLite, but whose values make no sense."""

import os
import random
import sqlite3
from contextlib import closing, suppress

import pytest

from gputap.api import Trace
from gputap.errors import TraceError
from support.simulated_files import write_simulation
from support.simulator import Simulation

_COLUMNS = {
    "rocpd_region": "start end tid name_id event_id",
    "rocpd_kernel_dispatch": "start end agent_id stream_id kernel_id event_id",
    "rocpd_memory_copy": "start end src_agent_id stream_id",
    "rocpd_event": "stack_id category_id",
    "rocpd_arg": "event_id value",
    "gputap_sync": "stack_id agent_id stream_id sync_id record_stack_id",
    "gputap_stream": "agent_id handle kind",
}
_VALUES = [0, 1, 2, 7, -5, 1_100_000, 10**18, 2**63 - 1, -(2**63), "text", None]
_SETUP = [("create_stream", "a", True), ("create_stream", "b", False), ("create_event", "e")]
_ROUND = [("compute", "load", 50_000), ("launch", "a", "one", 30_000), ("record", "e", "a")]
_ROUND += [("wait", "b", "e"), ("launch_graph", "b", [[("two", 9000)]] * 3), ("copy", 5000)]
_ROUND += [("sync_event", "e"), ("sync_stream", "b"), ("sync_device",)]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("GPUTAP_SEEDS", "20"))))
def test_nonsense_gives_an_answer_or_a_message(tmp_path, seed):
    chance, path = random.Random(seed), tmp_path / "t.db"
    simulation = Simulation([_SETUP + _ROUND * 3, [("launch", "a", "late", 1000)]])
    suffix = write_simulation(simulation, path, ("cuda", "rocprofv3")[seed % 2]).tables.suffix
    with closing(sqlite3.connect(path)) as connection, connection:
        for table in chance.choices(list(_COLUMNS), k=6):
            column, step = chance.choice(_COLUMNS[table].split()), chance.choice([1, 2, 5, 11])
            connection.execute(
                f'UPDATE OR IGNORE {table}{suffix} SET "{column}" = ? WHERE rowid % {step} = 0',
                [chance.choice(_VALUES)],
            )
    trace = Trace(path)
    assert all(wait.blocked_ns >= 0 for wait in trace.waits().waits)
    assert trace.critical_path().length_ns == trace.whatif().baseline_ns
    assert all(min(gpu.idle_ns.values()) >= 0 for gpu in trace.why().gpus)
    assert not trace.diff(trace).regressions(0)
    assert trace.ranks().straggler is None
    with suppress(TraceError):
        assert trace.critical_path("load").length_ns >= 0
