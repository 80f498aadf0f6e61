"""The little that comparing ranks needs from each process. It is the map of a map and reduce."""

import copy
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints, Kind
from gputap.analysis.graph.search import Mask, groups
from gputap.analysis.summary import COPIES, KERNELS, tally
from gputap.model import API_CATEGORIES, MARKER_CATEGORY, NULL, is_collective_kernel
from gputap.store.columns import Kernels, look_up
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
    info, metadata = process.info, process.metadata
    kernels = copy.copy(process).kernels
    codes = [c for c in np.unique(kernels.name).tolist() if is_collective_kernel(process.names[c])]
    is_timed = (kernels.start != NULL) & (kernels.end >= kernels.start)
    kernels = kernels.take(np.isin(kernels.name, codes) & is_timed)
    kernels = kernels.take(np.argsort(kernels.start, kind="stable"))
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
        totals=_totals(process),
    )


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
