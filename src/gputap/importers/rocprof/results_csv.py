"""The results.csv of rocprof and rocprofv2: a row for each kernel, a column for each counter."""

import math
from pathlib import Path

import numpy as np

from gputap._native.sqlite import Ints
from gputap.importers.builder import UNUSABLE, known_or
from gputap.importers.csv_table import Chunk, CsvTable
from gputap.importers.files import UnreadableError, open_bytes
from gputap.importers.output import Output
from gputap.importers.timeline import Launch, Timelines, Work
from gputap.model import NULL

# Each column as rocprof calls it, then as rocprofv2 does.
_COLUMNS = {
    "name": ("kernelname", "kernel_name"),
    "gpu": ("gpu_id",),
    "queue": ("queue_id",),
    "pid": ("pid",),
    "tid": ("tid",),
    "grid": ("grd", "grid_size"),
    "block": ("wgr", "workgroup_size"),
    "shared": ("lds", "lds_per_workgroup"),
    "registers": ("arch_vgpr", "vgpr"),
    "start": ("beginns", "start_timestamp"),
    "end": ("endns", "end_timestamp"),
}
_NOT_COUNTERS = {name for names in _COLUMNS.values() for name in names} | {
    *("", "index", "dispatch_id", "queue_index", "correlation_id", "scr", "scratch_per_workitem"),
    *("accum_vgpr", "sgpr", "fbar", "wave_size", "sig", "obj"),
    *("dispatchns", "completens", "durationns"),
}


def is_header(names: set[str]) -> bool:
    has_kernels = not names.isdisjoint(_COLUMNS["name"]) and "counter_name" not in names
    return has_kernels and not names.isdisjoint(("gpu_id", "beginns"))


def is_results_csv(path: Path) -> bool:
    with open_bytes(path) as file:
        return bool(CsvTable(file, is_header).header)


def convert(path: Path, output: Output) -> None:
    with open_bytes(path) as file, Timelines(output, "rocprof (CSV)") as timelines:
        table = CsvTable(file, is_header)
        has_start, has_end = (not {*_COLUMNS[n]}.isdisjoint(table.header) for n in ("start", "end"))
        if has_start != has_end:
            raise UnreadableError(
                f"it lacks rocprof's column {'EndNs' if has_start else 'BeginNs'}"
            )
        counters = {n: title for n, title in table.titles.items() if n not in _NOT_COUNTERS}
        for chunk in table.chunks():
            _add(timelines, chunk, counters, has_start)
        if lines := table.bad_lines:
            detail = f"cut short or with extra cells, first at line {lines[0]}"
            timelines.first.builder.writer.lose(UNUSABLE, len(lines), detail)
        for timeline in () if has_start else timelines.values():
            timeline.builder.has_times = False
            text = "the file has no times for its kernels; rocprof gives them with --timestamp on"
            timeline.builder.writer.note("import", text)


def _add(timelines: Timelines, chunk: Chunk, counters: dict[str, str], has_times: bool) -> None:
    def column(key: str, missing: int = NULL) -> Ints:
        found = next((name for name in _COLUMNS[key] if name in chunk.columns), None)
        return np.full(len(chunk), missing) if found is None else chunk.integers(found)

    names = chunk.texts(next(name for name in _COLUMNS["name"] if name in chunk.columns))
    times = (column(key, NULL if has_times else 0).tolist() for key in ("start", "end"))
    places = (column(key, 0).tolist() for key in ("gpu", "queue"))
    works = map(Work, (name.removesuffix(" (.kd)") for name in names), *places, *times)
    details = (column(key).tolist() for key in ("grid", "block", "shared", "registers", "tid"))
    values = {title: chunk.reals(name).tolist() for name, title in counters.items()}
    rows = zip(works, known_or(column("pid"), 0).tolist(), *details, strict=True)
    for row, (work, pid, grid, block, shared, registers, tid) in enumerate(rows):
        launch = Launch((grid, 1, 1), (block, 1, 1), shared, registers)
        counted = {title: v[row] for title, v in values.items() if not math.isnan(v[row])}
        timelines[pid].add_kernel(work, launch, tid, counted)
