"""NVIDIA Nsight Systems: what `nsys export --type sqlite` writes, with any number of processes."""

import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from gputap._native.sqlite import Ints, Texts
from gputap.importers import limits
from gputap.importers.builder import UNSUPPORTED, UNSUPPORTED_ON_GPU, known_or, rows_of
from gputap.importers.nsight.process import ID_BITS, TABLES, Process, Strings, low_id
from gputap.importers.output import Output
from gputap.importers.sqlite_file import SqliteFile
from gputap.model import NULL
from gputap.store.writer import Machine

_STREAM_KINDS = {1: "blocking", 2: "non_blocking", 3: "legacy"}
_GPU_WORK_TABLE = re.compile(r".*(KERNEL|MEMCPY|MEMSET|WORKLOAD).*")


def convert(path: Path, output: Output) -> None:
    export = SqliteFile(path)
    strings = Strings(export.rows("StringIds", "id value"))
    processes: dict[int, Process] = {}
    with ExitStack() as stack:
        for table, (names, add) in TABLES.items():
            for chunk in export.chunks(table, f"globalPid globalTid {names}"):
                owners = _owners(chunk["globalPid"], chunk["globalTid"])
                chunk |= {n: strings.ids_of(c) for n, c in chunk.items() if isinstance(c, Texts)}
                for owner in np.unique(owners).tolist():
                    if owner not in processes:
                        limits.check_processes(len(processes) + 1, path)
                        builder = stack.enter_context(output.process("Nsight Systems"))
                        processes[owner] = Process(builder, strings)
                    add(processes[owner], rows_of(chunk, owners == owner))
        for process in processes.values():
            process.finish()
        _describe(export, processes, strings)
        _count_unread(export, processes)


def _owners(pids: Ints, tids: Ints) -> Ints:
    """A global id holds the machine, then the process, then the thread."""
    return known_or(known_or(pids, tids), 0) >> ID_BITS


def _describe(export: SqliteFile, processes: dict[int, Process], strings: Strings) -> None:
    host = dict(export.rows("TARGET_INFO_SYSTEM_ENV", "name value")).get("Hostname", "")
    commands = dict(export.rows("PROCESSES", "globalPid name"))
    ranks = {tid >> ID_BITS: rank for tid, rank in export.rows("MPI_RANKS", "globalTid rank")}
    epochs = [epoch for (epoch,) in export.rows("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")]
    for owner, process in processes.items():
        builder = process.builder
        builder.pid = low_id(owner)
        builder.machine = Machine(host)
        builder.command = commands.get(owner << ID_BITS, "")
        if epochs and epochs[0] != NULL:
            builder.writer.metadata["realtime_offset_ns"] = epochs[0]
        if ranks.get(owner, NULL) >= 0:
            builder.writer.metadata["rank"] = ranks[owner]
        process.devices.name_all(_gpu_names(export, builder.pid))
    for tid, name in export.rows("ThreadNames", "globalTid nameId"):
        if tid >> ID_BITS in processes:
            processes[tid >> ID_BITS].builder.thread_names[low_id(tid)] = strings[name]
    by_pid = {process.builder.pid: process.builder for process in processes.values()}
    for pid, stream, context, flag, priority in export.rows(
        "TARGET_INFO_CUDA_STREAM", "processId streamId contextId flag priority"
    ):
        if pid in by_pid and stream in by_pid[pid].streams:
            details = {"context": context, "kind": _STREAM_KINDS.get(flag), "priority": priority}
            by_pid[pid].streams[stream] |= details


def _gpu_names(export: SqliteFile, pid: int) -> dict[int, str]:
    """By the process's own CUDA ordinals, which CUDA_VISIBLE_DEVICES sets apart from GPU ids."""
    gpus = list(export.rows("TARGET_INFO_GPU", "id name cuDevice"))
    names = {gpu: name for gpu, name, _ in gpus}
    devices = export.rows("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId")
    if own := {n: names[gpu] for owner, n, gpu in devices if owner in (pid, NULL) and gpu in names}:
        return own
    # An old export has no such map. With no ordinal either, only GPUs that are alike get a name.
    return {
        ordinal if ordinal >= 0 else -1 - row: name for row, (_, name, ordinal) in enumerate(gpus)
    }


def _count_unread(export: SqliteFile, processes: dict[int, Process]) -> None:
    timed = (t for t, columns in export.columns.items() if columns & {"start", "timestamp"})
    counts = {table: n for table in timed if table not in TABLES and (n := export.count(table))}
    if not processes:
        return
    writer = next(iter(processes.values())).builder.writer
    work = [table for table in counts if _GPU_WORK_TABLE.fullmatch(table)]
    for loss, tables in (
        (UNSUPPORTED_ON_GPU, work),
        (UNSUPPORTED, [t for t in counts if t not in work]),
    ):
        writer.lose(loss, sum(counts[t] for t in tables), f"in the tables {', '.join(tables)}")
