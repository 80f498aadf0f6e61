"""tests/amd's pipeline, attached to on AMD's emulator of an MI300X, with HIP 7.15 and SDK 1.3.2.

Six times: `fill` on one stream, `transpose` on a second and a copy on a third, chained by events.
The host synchronizes only with the third. The times are the emulator's, not a GPU's.
"""

from collections import Counter

import gputap
from support.database import assert_sound, counts, losses
from support.paths import FIXTURES
from support.perfetto import pfquery

RECORDING = FIXTURES / "hip_transpose_results.db"
ROUNDS = 6


def test_it_holds_the_work_of_the_streams_that_were_never_synchronized():
    assert_sound(RECORDING)
    assert counts(RECORDING, "kernels") == {"fill": ROUNDS, "transpose": ROUNDS}
    assert counts(RECORDING, "memory_copies") == {"MEMORY_COPY_DEVICE_TO_HOST": ROUNDS}
    assert losses(RECORDING) == {}


def test_waits_names_each_producer():
    waits = [wait for wait in gputap.open(RECORDING).waits().waits if "WaitEvent" in wait.call]
    producers = Counter((wait.producer.name, wait.producer.stream) for wait in waits)
    assert producers == {("fill", 1): ROUNDS, ("transpose", 2): ROUNDS}


def test_perfetto_shows_the_event_and_the_stream_of_each_record_and_wait(tmp_path):
    (trace,) = gputap.open(RECORDING).export("pftrace", tmp_path)
    query = """SELECT name, extract_arg(arg_set_id, 'debug.event') AS event,
        extract_arg(arg_set_id, 'debug.stream') AS stream FROM slice
        WHERE name IN ('hipEventRecord', 'hipStreamWaitEvent')
        AND category = 'hip_api' ORDER BY ts"""
    (calls,) = pfquery(trace, query)
    records, waits = calls[0::2], calls[1::2]
    assert len(records) == len(waits) == 2 * ROUNDS
    for record, wait in zip(records, waits, strict=True):
        assert (record["name"], wait["name"]) == ("hipEventRecord", "hipStreamWaitEvent")
        assert record["event"] == wait["event"] is not None
        assert None not in (record["stream"], wait["stream"])
        assert record["stream"] != wait["stream"]
