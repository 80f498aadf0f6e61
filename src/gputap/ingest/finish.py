"""Makes a spool's database, moves it to a free name, and removes the spool."""

import itertools
import logging
import shutil
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from gputap import _native
from gputap.errors import RecordingError
from gputap.ingest.calls import Calls
from gputap.ingest.collectives import Collectives
from gputap.ingest.context import Context
from gputap.ingest.counter_samples import write_counter_samples
from gputap.ingest.cpu_samples import write_cpu_samples
from gputap.ingest.devices import Devices
from gputap.ingest.gpu_work import GpuWork
from gputap.ingest.graph_costs import store_graph_costs
from gputap.ingest.holds import write_holds
from gputap.ingest.markers import Markers
from gputap.ingest.metrics import Metrics
from gputap.ingest.operators import Operators
from gputap.ingest.pc_samples import PcSamples
from gputap.ingest.process import describe_process
from gputap.ingest.python_stacks import PythonStacks
from gputap.ingest.spans import completed_and_open
from gputap.ingest.tensors import Tensors
from gputap.ingest.threads import Threads
from gputap.progress import Progress
from gputap.spool.folder import Spool, explained
from gputap.store.writer import DatabaseWriter, create_database

logger = logging.getLogger(__name__)


def ingest_size(spool: Spool) -> int:
    """The bytes by which `finish_spool` advances its progress. It reads events twice."""
    return sum(path.stat().st_size for path in [*spool.segments() * 2, *spool.cpu_segments()])


def finish_spool(spool: Spool, progress: Progress) -> Path | None:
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
                write_spool(spool, writer, progress)
            store_graph_costs(database)
            done.touch()
    path = None
    if database.exists():
        try:
            path = _move(database, spool.output_folder / facts.name, facts.pid)
        except OSError as error:
            # A name made from a descendant's command or environment is not checked beforehand.
            logger.warning("cannot name a database %s: %s", facts.name, error.strerror)
            path = _move(database, spool.output_folder / str(facts.pid), facts.pid)
        logger.info("wrote %s", path)
    spool.remove()
    return path


def write_spool(
    spool: Spool,
    writer: DatabaseWriter,
    progress: Progress | None = None,
    *,
    earlier_gpus: Collection[int] = (),
    with_arguments: bool = True,
) -> None:
    """`earlier_gpus` were given work before this spool's first record, so their samples count."""
    context, start = Context(spool, writer, progress or Progress("", 0)), time.monotonic()
    writer.process_row = context.pid

    def begin(stage: str) -> None:
        logger.debug("%s: %s at %.2f s", spool.path.name, stage, time.monotonic() - start)
        context.progress.stage = stage

    begin("calls and markers")
    threads, stacks = Threads(context), PythonStacks(context)
    markers, calls = Markers(context, threads), Calls(context, threads, stacks, with_arguments)
    collectives = Collectives(context, threads, stacks)
    for marker_rows, call_rows in completed_and_open(context):
        markers.add(marker_rows)
        calls.add(call_rows)
        collectives.add_launches(call_rows)

    # GPU records can come long before or after their calls, so they take a second pass.
    begin("GPU work and operators")
    devices, launches = Devices(context, earlier_gpus), calls.launches()
    work = GpuWork(context, devices, launches, collectives)
    samples = PcSamples(context, devices, launches)
    tensors = Tensors(context, threads, devices, stacks)
    operators = Operators(context, threads, stacks)
    for records in context.segments():
        work.add(records)
        samples.add(records)
        tensors.add(records)
        collectives.add(records)
        operators.add(records)
    work.finish()
    tensors.finish()
    collectives.finish(launches)
    operators.finish()
    begin("PC samples")
    samples.finish(work)
    begin("CPU samples and metrics")
    Metrics(context, devices).finish()
    write_counter_samples(context, devices)
    devices.finish()
    write_cpu_samples(context, threads)
    write_holds(context, threads)
    threads.finish()
    describe_process(context)
    begin("indexes")


def _move(database: Path, stem: Path, pid: int) -> Path:
    path = claim_path(stem, pid)
    try:
        # An absolute -o may name another file system.
        shutil.move(database, path)
    except BaseException:
        path.unlink()
        raise
    return path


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
