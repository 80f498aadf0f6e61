"""Finds the traces among what the user named: files, folders, globs and indexes."""

import glob
import logging
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from gputap.errors import TraceError
from gputap.importers.formats import Format, NoTraceError, identify
from gputap.model import SNAPSHOT_FOLDER
from gputap.spool.folder import find_spools
from gputap.store.reader import read_database

Name: TypeAlias = str | os.PathLike[str]
OnError: TypeAlias = Callable[[TraceError], None]

_INDEX_NAME = "index.yaml"
_MAY_BE_A_TRACE = re.compile(r"[^.].*\.(db|rocpd|sqlite3?|json|csv|tsv)(\.gz)?", re.I | re.DOTALL)
_MUST_BE_A_TRACE = re.compile(r".*(_results\.db|\.trace\.json|_trace\.csv)(\.gz)?", re.DOTALL)
# Hidden folders, and a flight recorder's snapshots, which overlap the recording beside them.
_PASSED_OVER = re.compile(r"\..*|" + re.sub("%.", r"\\d+", SNAPSHOT_FOLDER), re.DOTALL)
# rocprofv3 can write one run in all of these. The first holds the most.
_ONE_RUNS_FORMATS = (Format.ROCPD, Format.ROCPROFV3_JSON, Format.ROCPROFV3_CSV)

_log = logging.getLogger("gputap")


@dataclass(frozen=True)
class Source:
    """What is imported as one: a file, or the CSV files of one run."""

    format: Format
    paths: tuple[Path, ...]


def _fail(error: TraceError) -> None:
    raise error


def find_sources(inputs: Iterable[Name], on_error: OnError = _fail) -> list[Source]:
    """A file that is named twice counts once. `on_error` may let the search go on."""
    found: dict[Path, tuple[Path, Format]] = {}
    for name in inputs:
        try:
            for path, kind in _expand(name, on_error).items():
                found.setdefault(path.resolve(), (path, kind))
        except TraceError as error:
            on_error(error)
    sources = [Source(kind, (path,)) for path, kind in found.values()]
    tables = [source.paths[0] for source in sources if source.format == Format.ROCPROFV3_CSV]
    sources = [source for source in sources if source.format != Format.ROCPROFV3_CSV]
    return sources + _csv_runs(tables, is_alone=not sources) if tables else sources


def _expand(name: Name, on_error: OnError) -> dict[Path, Format]:
    path = Path(name)
    if not os.fspath(name):
        raise TraceError("the name of a trace is empty")
    if os.path.isdir(path):  # noqa: PTH112
        if (path / _INDEX_NAME).is_file():
            return _named(path / _INDEX_NAME)
        return _search(path, _files_under(path), on_error)
    if os.path.lexists(path):
        return _named(path)
    matches = sorted(map(Path, glob.glob(os.fspath(name), recursive=True)))  # noqa: PTH207
    if not matches:
        raise TraceError(f"found no trace at {name}: there is no such file or folder")
    files = [file for match in matches for file in _files_under(match) or [match]]
    return _search(path, [file for file in dict.fromkeys(files) if not file.is_dir()], on_error)


def _named(path: Path) -> dict[Path, Format]:
    kind = identify(path)
    if kind != Format.INDEX:
        return {path: kind}

    from gputap.importers.package_index import listed_databases

    listed = {database: identify(database) for database in listed_databases(path)}
    if Format.INDEX in listed.values():
        raise TraceError(f"{path} lists an index, where only databases belong")
    return listed


def _files_under(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _PASSED_OVER.fullmatch(name)]
        found += [Path(parent, name) for name in names if _MAY_BE_A_TRACE.fullmatch(name)]
    return sorted(found)


def _search(place: Path, files: Sequence[Path], on_error: OnError) -> dict[Path, Format]:
    found: dict[Path, Format] = {}
    foreign: dict[Path, TraceError] = {}
    for path in files:
        try:
            found |= _named(path)
        except TraceError as error:
            if isinstance(error, NoTraceError) and not _MUST_BE_A_TRACE.fullmatch(path.name):
                foreign[path] = error
            else:
                on_error(error)
    if not found:
        cause = f": {next(iter(foreign.values()))}" if foreign else ""
        if os.path.isdir(place) and find_spools(place):  # noqa: PTH112
            cause = f": its recording is unfinished. If it has ended, run `gputap recover {place}`"
        raise TraceError(f"found no trace in {place}{cause}")
    _report(list(foreign), "no trace")
    repeats = _other_formats(found) + _merged_again(found)
    _report(repeats, "what other files there hold too")
    return {path: kind for path, kind in found.items() if path not in set(repeats)}


def _other_formats(found: dict[Path, Format]) -> list[Path]:
    present = [kind for kind in _ONE_RUNS_FORMATS if kind in found.values()]
    lesser = [path for path, kind in found.items() if kind in present[1:]]
    if not lesser or present[0] != Format.ROCPD:
        return lesser

    from gputap.importers.rocprofv3.csv_kinds import Kind, read_kind

    # Most versions of rocprofv3 leave PC samples out of their databases.
    databases = (path for path, kind in found.items() if kind == Format.ROCPD)
    for tables in (process.tables for path in databases for process in read_database(path)):
        if any(tables.rows(t, "1 LIMIT 1") for t in ("gputap_pc_sample", "rocpd_gpu_pc_sample")):
            return lesser
    is_table = {path: found[path] == Format.ROCPROFV3_CSV for path in lesser}
    return [path for path in lesser if not is_table[path] or read_kind(path) != Kind.SAMPLES]


def _merged_again(found: dict[Path, Format]) -> list[Path]:
    """Merged databases that lie beside all their parts."""
    databases = [path for path, kind in found.items() if kind == Format.ROCPD]
    others = [path for path in databases if "merged" in path.name]
    if not others or len(others) == len(databases):
        return []
    owners = {path: {p.tables.suffix for p in read_database(path)} for path in databases}
    parts = set().union(*(owners[path] for path in databases if path not in others))
    return [path for path in others if owners[path] <= parts]


def _csv_runs(paths: Sequence[Path], is_alone: bool) -> list[Source]:
    from gputap.importers.rocprofv3.csv_kinds import Kind, read_kind, run_of

    runs: dict[Path, list[Path]] = {}
    for path in paths:
        runs.setdefault(run_of(path), []).append(path)
    eventless = (Kind.AGENTS, Kind.STATISTICS)
    full = [run for run in runs.values() if any(read_kind(p) not in eventless for p in run)]
    if is_alone and not full:
        raise TraceError(
            f"{paths[0]} holds only agents or statistics. Name the run's *_trace.csv files too"
        )
    return [Source(Format.ROCPROFV3_CSV, tuple(run)) for run in full]


def _report(paths: Sequence[Path], holding: str) -> None:
    if paths:
        others = f" and {len(paths) - 1} more, which hold" if paths[1:] else ", which holds"
        _log.warning("gputap: passed over %r%s %s", str(paths[0]), others, holding)
