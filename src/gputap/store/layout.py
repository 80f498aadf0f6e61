"""Finds the processes in a database file, and refuses layouts that we cannot read truly.

Branches of rocpd have reused version numbers, so a dialect is detected by its columns.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from gputap.errors import TraceError
from gputap.store import schema
from gputap.store.connections import connect
from gputap.store.rocprof_sys import region_filter
from gputap.store.tables import Declared, Tables

_ANCHOR = "rocpd_metadata"
_NEEDED = {
    "rocpd_metadata": "tag value",
    "rocpd_string": "id string",
    "rocpd_info_node": "hostname",
    "rocpd_info_process": "guid pid ppid command start end",
    "rocpd_info_thread": "id tid name start end",
    "rocpd_info_agent": "id type absolute_index logical_index type_index name product_name",
    "rocpd_event": "id category_id stack_id parent_stack_id extdata",
    "rocpd_region": "id tid start end name_id event_id",
}
_NEEDED_IF_PRESENT = {
    "rocpd_info_stream": "id name",
    "rocpd_info_queue": "id name",
    "rocpd_info_pmc": "id name agent_id units",
    "rocpd_info_kernel_symbol": "id kernel_name display_name",
    "rocpd_track": "id tid name_id",
    "rocpd_arg": "event_id name value",
    "rocpd_pmc_event": "event_id pmc_id value",
    "rocpd_sample": "track_id timestamp event_id",
    "rocpd_kernel_dispatch": "id start end kernel_id agent_id event_id",
    "rocpd_memory_copy": "id start end name_id size event_id",
    "rocpd_memory_allocate": "id start end type level address size event_id",
    "gputap_metadata": "tag value",
    "gputap_loss": "name count detail",
    "gputap_note": "topic text",
}


def find_processes(path: Path) -> list[Tables]:
    """One entry per process in the file; a merged file holds several."""
    columns: dict[str, dict[str, Declared]] = defaultdict(dict)
    with connect(path) as connection:
        for table, column, declared, is_required in connection.execute(
            'SELECT t.name, c.name, c.type, c."notnull" FROM sqlite_master t,'
            " pragma_table_info(t.name) c WHERE t.type = 'table' AND t.rootpage > 0"
            " AND t.name NOT GLOB 'sqlite_*'"
        ):
            columns[str(table)][column] = Declared(declared.upper(), bool(is_required))
    suffixes = [name.removeprefix(_ANCHOR) for name in columns if name.startswith(_ANCHOR)]
    if not suffixes:
        found = "is empty" if not columns else "is an SQLite file, but holds no rocpd tables"
        raise TraceError(f"{path} {found}")

    owned: dict[str, dict[str, dict[str, Declared]]] = {suffix: {} for suffix in suffixes}
    lengths = sorted({len(suffix) for suffix in suffixes}, reverse=True)
    for name, described in columns.items():
        for cut in (len(name) - length for length in lengths):
            if name[cut:] in owned:
                owned[name[cut:]][name[:cut]] = described
                break
    processes = [Tables(path, suffix, tables) for suffix, tables in owned.items()]
    for tables in processes:
        _check_columns(tables)
    return [_with_dialect(tables) for tables in processes]


def _with_dialect(tables: Tables) -> Tables:
    if not tables.has("gputap_metadata"):
        return replace(tables, region_filter=region_filter(tables))
    version = _format_version(tables)
    return replace(tables, format_version=version, hides_placeholders=version >= 2)


def _check_columns(tables: Tables) -> None:
    present = {table: names for table, names in _NEEDED_IF_PRESENT.items() if tables.has(table)}
    for table, names in (_NEEDED | present).items():
        if missing := [name for name in names.split() if not tables.has(table, name)]:
            lack = f"the column {table}.{missing[0]}" if tables.has(table) else f"the table {table}"
            raise TraceError(
                f"{tables.path} has a layout that gputap does not know: {_described(tables)}, and"
                f" it lacks {lack}. gputap reads rocpd 3.x"
            )


def _described(tables: Tables) -> str:
    tags = {row.get("tag"): row.get("value") for row in tables.rows(_ANCHOR)}
    version = tags.get("schema_version")
    return f"it says that it is rocpd {version!r}" if version else "it states no version"


def _format_version(tables: Tables) -> int:
    for row in tables.rows("gputap_metadata", "tag = 'format_version'"):
        if row["value"] not in map(str, range(1, schema.FORMAT_VERSION + 1)):
            raise TraceError(
                f"{tables.path} was written by a newer gputap (format {row['value']!r}; this one"
                f" reads up to {schema.FORMAT_VERSION}). Upgrade gputap to read it"
            )
        return int(row["value"])
    return 0
