"""Identifies rocprofv3's CSV files by their columns, and finds the files of one run."""

import enum
import re
from pathlib import Path

from gputap.importers.csv_table import CsvTable
from gputap.importers.files import UnreadableError, open_bytes


class Kind(enum.IntEnum):
    """In the order of import: each may refer to those before it."""

    AGENTS = enum.auto()
    CALLS = enum.auto()
    KERNELS = enum.auto()
    COPIES = enum.auto()
    ALLOCATIONS = enum.auto()
    COUNTERS = enum.auto()
    SAMPLES = enum.auto()
    OTHER_EVENTS = enum.auto()
    STATISTICS = enum.auto()


_TIMES = "start_timestamp end_timestamp"
# Columns of which any two identify a kind, and those that it requires. The first match wins.
_COLUMNS = {
    Kind.SAMPLES: ("sample_timestamp instruction exec_mask", "sample_timestamp instruction"),
    Kind.COUNTERS: (
        "counter_name counter_value dispatch_id",
        "counter_name counter_value dispatch_id kernel_name agent_id",
    ),
    Kind.KERNELS: ("kernel_name kernel_id dispatch_id agent_id", f"kernel_name agent_id {_TIMES}"),
    Kind.CALLS: ("domain function process_id", f"domain function thread_id {_TIMES}"),
    Kind.COPIES: ("direction source_agent_id destination_agent_id", f"direction {_TIMES}"),
    Kind.ALLOCATIONS: ("operation allocation_size", _TIMES),
    Kind.AGENTS: ("node_id agent_type", ""),
    Kind.OTHER_EVENTS: ("kind start_timestamp", ""),
    Kind.STATISTICS: ("name calls", ""),
}
_FILE_NAME = re.compile(
    r"(?P<run>.*?)[_-]?(?:agent_info|counter_collection(?:_trace)?|pc_sampling|(?:pc_sampling_)?"
    r"(?:host_trap|stochastic)|(?:kernel|regions|[a-z]+_api|memory_copy|memory_allocation"
    r"|scratch_memory|hip_event|graph_launch|domain)_(?:trace|stats))(?:\.\w{1,3})+",
    re.IGNORECASE | re.DOTALL,
)


def kind_of(names: set[str]) -> Kind | None:
    found = (kind for kind, (own, _) in _COLUMNS.items() if len(names & {*own.split()}) >= 2)
    return next(found, None)


def read_kind(path: Path) -> Kind | None:
    with open_bytes(path) as file:
        names = set(CsvTable(file, kind_of).header)
        kind = kind_of(names)
        if kind and (lacking := [n for n in _COLUMNS[kind][1].split() if n not in names]):
            raise UnreadableError(f"it lacks rocprofv3's column {lacking[0].title()}")
    return kind


def run_of(path: Path) -> Path:
    """Equal for the files of one run. A file that was renamed is a run of its own."""
    named = _FILE_NAME.fullmatch(path.name)
    return path.with_name(f"{named['run']}_*") if named else path


def sibling(path: Path, ending: str, kind: Kind) -> Path | None:
    """The file of the same run whose name ends so, if it is there and of that kind."""
    named = _FILE_NAME.fullmatch(path.name)
    if not named:
        return None
    stem = f"{named['run']}_{ending}" if named["run"] else ending
    found = (path.with_name(stem + suffix) for suffix in (".csv", ".csv.gz"))
    return next((other for other in found if other.is_file() and read_kind(other) == kind), None)
