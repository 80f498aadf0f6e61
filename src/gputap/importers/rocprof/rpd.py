"""The SQLite files of rocmProfileData. Despite their tables' names, they are not rocpd 3."""

from collections import defaultdict
from pathlib import Path

from gputap.importers.builder import MARKER_RANGE, UNSUPPORTED
from gputap.importers.output import Output
from gputap.importers.rocprof.roctracer import host_category, is_barrier, is_copy, takes_whole_grid
from gputap.importers.sqlite_file import SqliteFile
from gputap.importers.timeline import Launch, Timelines, Work
from gputap.model import NULL

_UNREAD_TABLES = ("rocpd_monitor", "rocpd_stackframe", "rocpd_counter")


def convert(path: Path, output: Output) -> None:
    file = SqliteFile(path)
    strings: dict[int, str] = defaultdict(str, file.rows("rocpd_string", "id string"))
    with Timelines(output, "rocmProfileData") as timelines:
        calls = _add_calls(file, strings, timelines)
        _add_work(file, strings, timelines, calls)
        counts = {table: file.count(table) for table in _UNREAD_TABLES if table in file.columns}
        detail = f"in the tables {', '.join(table for table in counts if counts[table])}"
        timelines.first.builder.writer.lose(UNSUPPORTED, sum(counts.values()), detail)


def _add_calls(
    file: SqliteFile, strings: dict[int, str], timelines: Timelines
) -> dict[int, tuple[int, str]]:
    """Returns the pid and name of each call that issued work."""
    issuing = {call for (call,) in file.rows("rocpd_api_ops", "api_id")}
    # From version 3 on, arguments have a table of their own.
    texts = dict(file.rows("rocpd_ustring", "id string")) or strings
    calls = {}
    for row, pid, tid, start, end, name_id, text_id in file.rows(
        "rocpd_api", "id pid tid start end apiName_id args_id"
    ):
        name = strings[name_id]
        if row in issuing:
            calls[row] = pid, name
        if name == "UserMarker":
            timelines[pid].add_region(MARKER_RANGE, texts.get(text_id, ""), tid, start, end)
        else:
            timelines[pid].add_region(host_category(name), name, tid, start, end, row)
    return calls


def _add_work(
    file: SqliteFile,
    strings: dict[int, str],
    timelines: Timelines,
    calls: dict[int, tuple[int, str]],
) -> None:
    call_of = dict(file.rows("rocpd_api_ops", "op_id api_id"))
    sizes = dict(file.rows("rocpd_copyapi", "api_ptr_id size"))
    launches = _launches(file, strings, calls)
    for row, gpu, queue, start, end, description, kind in file.rows(
        "rocpd_op", "id gpuId queueId start end description_id opType_id"
    ):
        operation, call = strings[kind], call_of.get(row, 0)
        if is_barrier(operation):
            continue
        timeline = timelines[calls[call][0]] if call in calls else timelines.first
        if is_copy(operation):
            timeline.add_copy(Work(operation, gpu, queue, start, end, call), sizes.get(call, NULL))
        else:
            launched, launch = launches.get(call, ("", Launch()))
            name = strings[description] or launched or operation
            timeline.add_kernel(Work(name, gpu, queue, start, end, call), launch)


def _launches(
    file: SqliteFile, strings: dict[int, str], calls: dict[int, tuple[int, str]]
) -> dict[int, tuple[str, Launch]]:
    """The kernel that each call launches."""
    launches = {}
    for call, name, shared, *sizes in file.rows(
        "rocpd_kernelapi",
        "api_ptr_id kernelName_id groupSegmentSize"
        " gridX gridY gridZ workgroupX workgroupY workgroupZ",
    ):
        x, y, z, block_x, block_y, block_z = (max(size, 0) for size in sizes)
        if not takes_whole_grid(calls.get(call, (0, ""))[1]):
            x, y, z = x * block_x, y * block_y, z * block_z
        launches[call] = strings[name], Launch((x, y, z), (block_x, block_y, block_z), shared)
    return launches
