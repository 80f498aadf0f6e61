"""The results.csv of rocprof and rocprofv2: a row for each kernel, a column for each counter."""

from pathlib import Path

from gputap.importers.builder import UNUSABLE
from gputap.importers.csv_table import Chunk, CsvTable
from gputap.importers.files import UnreadableError, open_bytes
from gputap.importers.output import Output
from gputap.importers.timeline import Launch, Timelines, Work
from gputap.model import NULL

# Each column as rocprof calls it, then as rocprofv2 does, in lower case and with no separators.
_COLUMNS = {
    "name": ("kernelname",),
    "gpu": ("gpuid",),
    "queue": ("queueid",),
    "pid": ("pid",),
    "tid": ("tid",),
    "grid": ("grd", "gridsize"),
    "block": ("wgr", "workgroupsize"),
    "shared": ("lds", "ldsperworkgroup"),
    "registers": ("vgpr", "archvgpr"),
    "start": ("beginns", "starttimestamp"),
    "end": ("endns", "endtimestamp"),
}
_KEYS = {name: key for key, names in _COLUMNS.items() for name in names}
_NOT_COUNTERS = _KEYS.keys() | {
    *("", "index", "dispatchid", "queueindex", "correlationid", "scr", "scratchperworkitem"),
    *("accumvgpr", "sgpr", "fbar", "wavesize", "sig", "obj"),
    *("dispatchns", "completens", "durationns"),
}


def is_header(names: set[str]) -> bool:
    found = set(map(_joined, names))
    is_rocprofv3 = not found.isdisjoint(("countername", "agentid"))
    return not is_rocprofv3 and len(found & {"kernelname", "gpuid", "beginns", "grd"}) >= 2


def is_results_csv(path: Path) -> bool:
    with open_bytes(path) as file:
        return bool(CsvTable(file, is_header).header)


def convert(path: Path, output: Output) -> None:
    with open_bytes(path) as file, Timelines(output, "rocprof (CSV)") as timelines:
        table = CsvTable(file, is_header)
        columns = {_KEYS[_joined(name)]: name for name in table.header if _joined(name) in _KEYS}
        has_times = "start" in columns or "end" in columns
        for key, title in {"name": "KernelName", "start": "BeginNs", "end": "EndNs"}.items():
            if key not in columns and (has_times or key == "name"):
                raise UnreadableError(f"it lacks rocprof's column {title}")
        counters = {
            n: title for n, title in table.titles.items() if _joined(n) not in _NOT_COUNTERS
        }
        for chunk in table.chunks():
            _add(timelines, chunk, columns, counters)
        if lines := table.bad_lines:
            detail = f"truncated or with extra cells, first at line {lines[0]}"
            timelines.first.builder.writer.lose(UNUSABLE, len(lines), detail)
        for timeline in () if has_times else timelines.values():
            timeline.builder.has_times = False
            text = "the file has no times for its kernels; rocprof gives them with --timestamp on"
            timeline.builder.note_on_timing(text)


def _add(
    timelines: Timelines, chunk: Chunk, columns: dict[str, str], counters: dict[str, str]
) -> None:
    def column(key: str, missing: int = NULL) -> list[int]:
        cells: list[int] = chunk.integers(columns[key]).tolist() if key in columns else []
        return cells or [missing] * len(chunk)

    names = (name.strip().removesuffix(" (.kd)") for name in chunk.texts(columns["name"]))
    works = map(Work, names, *(column(key, 0) for key in ("gpu", "queue", "start", "end")))
    details = (column(key) for key in ("pid", "tid", "grid", "block", "shared", "registers"))
    values = {title: chunk.reals(name).tolist() for name, title in counters.items()}
    for row, (work, pid, tid, grid, block, *rest) in enumerate(zip(works, *details, strict=True)):
        launch = Launch((grid, 1, 1), (block, 1, 1), *rest)
        counted = {title: cells[row] for title, cells in values.items()}
        timelines[max(pid, 0)].add_kernel(work, launch, tid, counted)


def _joined(name: str) -> str:
    return name.replace("_", "")
