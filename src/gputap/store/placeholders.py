"""What stands for "unknown" in a database, since AMD's tools drop a row that refers to NULL.

Their views and Optiq's tracks join on threads, agents, queues and streams. So each of those tables
may hold one placeholder row. The reader and views.sql turn a reference to it back into NULL.
"""

from gputap.store import rocpd

ROW = 2**31 - 2
"""Also the agent's indices. For the thread, see `thread_row`."""
NAME = "(unknown)"
"""Also the command of a process that has none, on which `rocpd convert` would crash."""
EMPTY_STRING_ROW = 0
"""The marker name of a kernel that has none."""

_WHERE_IT_RAN = {"queue_id": "rocpd_info_queue", "stream_id": "rocpd_info_stream"}
_REFERENCES = {
    "rocpd_kernel_dispatch": {"tid": "rocpd_info_thread"},
    "rocpd_memory_copy": {
        "tid": "rocpd_info_thread",
        "src_agent_id": "rocpd_info_agent",
        "dst_agent_id": "rocpd_info_agent",
        **_WHERE_IT_RAN,
    },
    "rocpd_memory_allocate": {
        "tid": "rocpd_info_thread",
        "agent_id": "rocpd_info_agent",
        **_WHERE_IT_RAN,
    },
    "rocpd_track": {"tid": "rocpd_info_thread"},
    "rocpd_info_pmc": {"agent_id": "rocpd_info_agent"},
    "rocpd_info_code_object": {"agent_id": "rocpd_info_agent"},
}
_INFO_TABLES = frozenset(info for columns in _REFERENCES.values() for info in columns.values())

DEFAULTS: dict[str, dict[str, int]] = {
    "rocpd_kernel_dispatch": {"region_name_id": EMPTY_STRING_ROW},
    "rocpd_memory_copy": {"queue_id": ROW},
    "rocpd_memory_allocate": {"queue_id": ROW, "stream_id": ROW},
}
"""Columns that whole sources lack. Filling them in afterwards would write each row twice."""


def thread_row(process_row: int) -> int:
    """Also its tid, which is above any real one. No two processes may share either."""
    return ROW - process_row


def fill_script(suffix: str) -> str:
    """The SQL that fills in one process's tables, once they are otherwise complete."""
    statements = [
        f"UPDATE `rocpd_info_process{suffix}` SET command = '{NAME}'"
        " WHERE trim(ifnull(command, '')) = ''",
        f"UPDATE `rocpd_info_process{suffix}`"
        ' SET init = ifnull(init, start), fini = ifnull(fini, "end")',
        f"UPDATE `rocpd_info_agent{suffix}` SET name = type WHERE ifnull(name, '') = ''",
        # Code object 0 holds the kernels that are known only by name. Any of their GPUs will do.
        f"UPDATE `rocpd_info_code_object{suffix}` SET agent_id ="
        f" (SELECT agent_id FROM `rocpd_kernel_dispatch{suffix}` LIMIT 1)"
        " WHERE id = 0 AND agent_id IS NULL",
    ]
    for table, columns in _REFERENCES.items():
        for column, info in columns.items():
            unknown = f"{column} IS NULL"
            if (table, column) == ("rocpd_memory_allocate", "agent_id"):
                # rocprofv3 gives a free no agent either. Readers take its allocation's.
                unknown += " AND type IS NOT 'FREE'"
            statements.append(
                f"UPDATE `{table}{suffix}` SET {column} = {_row(info)} WHERE {unknown}"
            )
            statements.append(_insert_if_used(info, table, column, suffix))
    return ";\n".join(statements) + ";\n"


def masked(table: str, column: str, cell: str) -> str:
    """`cell`, an SQL expression for that column, with NULL in the place of a placeholder."""
    if info := _REFERENCES.get(table, {}).get(column):
        return f"nullif({cell}, {_row(info)})"
    if (table, column) == ("rocpd_info_process", "command"):
        return f"nullif({cell}, '{NAME}')"
    return cell


def real_rows(table: str) -> list[str]:
    """The SQL conditions that leave out the table's placeholder."""
    return [f"id != {_row(table)}"] if table in _INFO_TABLES else []


def _row(info: str) -> str:
    """As SQL, for a query of that table or of one that refers to it."""
    return f"{ROW} - pid" if info == "rocpd_info_thread" else str(ROW)


def _insert_if_used(info: str, table: str, column: str, suffix: str) -> str:
    numbers = ("tid", "absolute_index", "logical_index", "type_index")
    numbered = ["id", *(name for name in numbers if name in rocpd.TABLE_COLUMNS[info])]
    return (
        f"INSERT OR IGNORE INTO `{info}{suffix}` (nid, pid, name, {', '.join(numbered)})"
        f" SELECT nid, pid, '{NAME}', {', '.join([_row(info)] * len(numbered))}"
        f" FROM `{table}{suffix}` WHERE {column} = {_row(info)} LIMIT 1"
    )
