"""A spool may be torn by a kill or a disk, and a program may write over its own records."""

import random
import shutil
import subprocess
import sys

import pytest

from gputap.api import Trace
from gputap.capture.collect.finishing import recover
from gputap.errors import GputapError
from gputap.ingest.live import TABLES, LiveIngest
from gputap.spool.folder import find_spools
from gputap.spool.updates import SpoolTail
from support.damage import ROUNDS, damaged
from support.paths import BUILT, ROOT

RECORD_WITHOUT_FINISHING = """import os, pathlib, sys
from gputap.capture.launch.supervisor import launch
from gputap.capture.options import RecordOptions
options = RecordOptions(pc_sampling=True, metrics=True, python_stacks=True, cpu_sampling=200)
launch(sys.argv[2:], os.environ, pathlib.Path(sys.argv[1]), "fuzzed", options, print)"""
OF_EVERYTHING = """import gputap, threading, time
thread = threading.Thread(target=gputap.mark, args=["loaded"], kwargs={"size": 1.5})
thread.start(), thread.join(), stream(7), stream(8), malloc(64)
with gputap.range("step", number=1):
    launch(b"_Z1ki", 7), copy(7), record(7), wait(8), synchronize(7, None)
    begin_capture(7), launch(b"node", 7), end_capture(7), replay(7), synchronize(7, None)
open_client(), join(1, 0, 4), all_reduce(1, 10), all_reduce_twice(1, 5), send(1, 2, 3), products()
allocate(2, 4), free(2)
time.sleep(0.3), gputap.range("open").__enter__()"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spool")
    program = [sys.executable, ROOT / "tests" / "cuda" / "program.py", BUILT / "cuda"]
    script = f"start({str(folder)!r})\n{OF_EVERYTHING}"
    command = [sys.executable, "-c", RECORD_WITHOUT_FINISHING, folder / "out", *program, script]
    subprocess.run(command, check=True)
    return folder / "out"


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.timeout(180 + 2 * ROUNDS)
@pytest.mark.parametrize("files", ["definitions", "events-*", "*"])
def test_damage_gives_a_database_or_one_line_and_keeps_the_spool(recorded, tmp_path, files):
    chance, folder, finished = random.Random(files), tmp_path / "out", 0
    for _ in range(ROUNDS // 3):
        shutil.rmtree(folder, ignore_errors=True)
        (spool,) = find_spools(shutil.copytree(recorded, folder))
        path = chance.choice(sorted(path for path in spool.path.glob(files) if path.stat().st_size))
        path.write_bytes(damaged(path.read_bytes(), chance))
        try:
            (database,) = recover(folder, print)
        except GputapError as error:
            assert len(str(error).splitlines()) == 1
            assert spool.definitions.exists()
            continue
        finished += 1
        trace = Trace(database)
        trace.summary(), trace.threads(), trace.hotspots(), trace.export(directory=tmp_path)
    assert finished > 0


@pytest.mark.timeout(180 + 2 * ROUNDS)
@pytest.mark.parametrize("part", ["definitions", "segments"])
def test_damage_gives_a_stream_rows_or_one_line(recorded, part):
    (spool,), chance, decoded = find_spools(recorded), random.Random(part), 0
    for _ in range(ROUNDS // 3):
        update, ingest = SpoolTail(spool, deletes=False).read(2**61, False), LiveIngest(TABLES)
        if part == "definitions":
            update.definitions = damaged(update.definitions, chance)
        else:
            update.segments = [damaged(segment, chance) for segment in update.segments]
        try:
            ingest.add(update)
            # Now with all of it as history.
            update.definitions, update.is_last = b"", True
            ingest.add(update)
        except GputapError as error:
            assert len(str(error).splitlines()) == 1
        else:
            decoded += 1
    assert decoded > 0
