"""The little that comparing ranks needs from each process. It is the map of a map and reduce."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gputap._native.sqlite import Ints, Kind
from gputap.analysis.graph.search import Mask, groups
from gputap.analysis.summary import COPIES, KERNELS, tally
from gputap.model import API_CATEGORIES, MARKER_CATEGORY, NULL, is_collective_kernel
from gputap.store.columns import Kernels, look_up, map_rows
from gputap.store.reader import ProcessTrace

_MOST_NAMES = 200
_KINDS = {KERNELS: "kernel", COPIES: "copy", MARKER_CATEGORY: "range"}
_MUTUAL = re.compile(r"AllReduce|AllGather|ReduceScatter|AllToAll|Generic", re.IGNORECASE)


@dataclass(frozen=True)
class Series:
    """One rank's part of a communicator's collectives, in order."""

    number: Ints
    """The communicator's own sequence numbers if `is_numbered`, else a count."""
    is_numbered: bool
    names: list[str]
    name: Ints
    start: Ints
    end: Ints

    def __len__(self) -> int:
        return len(self.start)

    @property
    def involves_all(self) -> Mask:
        """Those that cannot end on any rank before every rank has started them."""
        return np.array([bool(_MUTUAL.search(name)) for name in self.names], bool)[self.name]


@dataclass(frozen=True)
class Digest:
    rank: int | None
    world_size: int | None
    host: str
    pid: int
    clock: tuple[str, str] | None
    """Equal for the processes whose times are known to share an origin."""
    series: dict[str | None, Series]
    """By communicator; None holds the collectives that name none."""
    unnamed_streams: int
    totals: dict[tuple[str, str], int]
    """Time by kind and name, of all but collectives."""


def digest(process: ProcessTrace) -> Digest:
    return replace(collectives_digest(process), totals=_totals(process))


def collectives_digest(process: ProcessTrace) -> Digest:
    """With no `totals`, which take most of the time."""
    info, metadata, kernels = process.info, process.metadata, _collective_kernels(process)
    communicator, sequence = _membership(process, kernels)
    series = {
        process.names[code] or None: _series(process, kernels.take(rows), sequence[rows])
        for code, rows in groups(communicator)
    }
    # Our times, and AMD's, count from boot. PyTorch's and Nsight's count from a base of each file.
    is_ours = metadata.get("producer", "").startswith("gputap")
    base = "" if is_ours else metadata.get("realtime_offset_ns", "")
    size = metadata.get("world_size", "")
    return Digest(
        *(info.rank, int(size) if size.isdecimal() else None, info.host, info.pid),
        clock=(info.host, base) if info.host else None,
        series=series,
        unnamed_streams=len(np.unique(kernels.stream[communicator == 0])),
        totals={},
    )


def by_rank(found: Sequence[Digest]) -> tuple[dict[int, Digest], list[str]]:
    """A rank's children inherit its number, so the one that communicates most stands for it."""
    ordered = sorted(found, key=lambda digest: (digest.host, digest.pid))
    if all(digest.rank is None for digest in ordered):
        working = [digest for digest in ordered if digest.series] or ordered
        return dict(enumerate(working)), ["no process has a rank, so they count by host and pid"]
    ordered.sort(key=lambda d: (-sum(map(len, d.series.values())), -sum(d.totals.values())))
    digests: dict[int, Digest] = {}
    for each in ordered:
        if each.rank is not None:
            digests.setdefault(each.rank, each)
    chosen = set(map(id, digests.values()))
    others = sum(bool(each.series) for each in ordered if id(each) not in chosen)
    text = f"left out {others} processes with collectives that repeat a rank or have none"
    return digests, [text] if others else []


def _collective_kernels(process: ProcessTrace) -> Kernels:
    """In time order, by their own names whatever the user asked kernels to be called."""
    plain, pieces = ProcessTrace(process.tables), []
    for part in plain.parts():
        rows = part.kernels
        codes = [c for c in np.unique(rows.name).tolist() if is_collective_kernel(plain.names[c])]
        is_timed = (rows.start != NULL) & (rows.end >= rows.start)
        pieces.append(vars(rows.take(np.isin(rows.name, codes) & is_timed)).values())
    kernels = Kernels(*map(np.concatenate, zip(*pieces, strict=True)))
    names = map_rows(lambda code: process.code(plain.names[code]), kernels.name)
    return replace(kernels, name=names).take(np.argsort(kernels.start, kind="stable"))


def _membership(process: ProcessTrace, kernels: Kernels) -> tuple[Ints, Ints]:
    kinds: dict[str, Kind] = {"id": "int", "communicator": "text", "sequence": "int"}
    columns = [np.empty((3, 0), np.int64)]
    for chunk in process.tables.chunks("gputap_collective", kinds):
        codes = process.codes(chunk["communicator"].tolist())
        columns.append(np.stack([chunk["id"], codes, chunk["sequence"]]))
    events, communicator, sequence = np.concatenate(columns, axis=1)
    return look_up(events, communicator, kernels.event_id, 0), look_up(
        events, sequence, kernels.event_id
    )


def _series(process: ProcessTrace, kernels: Kernels, sequence: Ints) -> Series:
    codes, name = np.unique(kernels.name, return_inverse=True)
    is_numbered = bool(np.all(sequence != NULL) and np.all(np.diff(sequence) > 0))
    number = sequence if is_numbered else np.arange(len(kernels))
    names = [process.names[code] for code in codes.tolist()]
    return Series(number, is_numbered, names, name, kernels.start, kernels.end)


def _totals(process: ProcessTrace) -> dict[tuple[str, str], int]:
    totals: Counter[tuple[str, str]] = Counter()
    for category, by_name in tally([process]).by_category.items():
        kind = "call" if category in API_CATEGORIES else _KINDS.get(category, "range")
        for name, moments in by_name.moments.items():
            if not is_collective_kernel(name):
                totals[kind, re.sub(r"#\d+$", "", name)] += moments.total
    return dict(totals.most_common(_MOST_NAMES))
