"""Makes a spool's database, moves it to a free name, and removes the spool."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from gputap import _native
from gputap.errors import RecordingError
from gputap.ingest.calls import Calls
from gputap.ingest.context import Context
from gputap.ingest.cpu_samples import write_cpu_samples
from gputap.ingest.devices import Devices
from gputap.ingest.gpu_work import GpuWork
from gputap.ingest.markers import Markers
from gputap.ingest.metrics import Metrics
from gputap.ingest.pc_samples import PcSamples
from gputap.ingest.process import describe_process
from gputap.ingest.spans import completed_and_open
from gputap.ingest.threads import Threads
from gputap.spool.folder import Spool, explained
from gputap.store.writer import DatabaseWriter, create_database


def finish_spool(spool: Spool) -> Path | None:
    """Returns the database, if there is one. A kill at any point leaves a spool to finish again."""
    database, done = spool.path / "database", spool.path / "ingested"
    with explained(spool):
        facts = spool.facts()
        if facts.version != _native.version():
            raise RecordingError(
                f"{spool.path} was recorded by gputap {facts.version}; recover it with that version"
            )
        if not done.exists() and (facts.is_wanted_if_empty or spool.has_data()):
            with create_database(database) as writer:
                write_spool(spool, writer)
            done.touch()
    path = None
    if database.exists():
        path = claim_path(spool.output_folder / facts.name, facts.pid)
        os.replace(database, path)  # noqa: PTH105
    spool.remove()
    return path


def write_spool(spool: Spool, writer: DatabaseWriter) -> None:
    context = Context(spool, writer)
    threads = Threads(context)
    markers, calls = Markers(context, threads), Calls(context, threads)
    for marker_rows, call_rows in completed_and_open(context):
        markers.add(marker_rows)
        calls.add(call_rows)

    # GPU records can come long before or after their calls, so they take a second pass.
    devices, launches = Devices(context), calls.launches()
    work = GpuWork(context, devices, launches)
    samples = PcSamples(context, devices, launches)
    for records in context.segments():
        work.add(records)
        samples.add(records)
    work.finish()
    samples.finish(work)
    Metrics(context, devices).finish()
    devices.finish()
    write_cpu_samples(context, threads)
    threads.finish()
    describe_process(context)


def claim_path(stem: Path, pid: int) -> Path:
    """Creates the first of NAME, NAME-PID, NAME-PID-2 and so on that is free."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    for name in _names(stem.name, pid):
        path = stem.with_name(f"{name}_results.db")
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        return path
    raise AssertionError("the names never end")


def _names(name: str, pid: int) -> Iterator[str]:
    yield name
    if str(pid) not in name:
        yield (name := f"{name}-{pid}")
    yield from (f"{name}-{number}" for number in itertools.count(2))
