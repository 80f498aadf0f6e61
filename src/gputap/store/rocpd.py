"""The tables of rocpd 3.0.0. AMD's tools compare columns, defaults and keys, so change nothing."""

from dataclasses import dataclass

VERSION = (3, 0, 0)
MARKER_PREFIX = "MARKER_"
"""Of the categories whose events hold their text as the `message` key of their extdata."""


@dataclass(frozen=True)
class _Column:
    name: str
    declaration: str
    references: str | None = None


def _columns(declaration: str, names: str) -> list[_Column]:
    return [_Column(name, declaration) for name in names.split()]


def _integers(names: str) -> list[_Column]:
    return _columns("INTEGER", names)


def _required(names: str) -> list[_Column]:
    return _columns("INTEGER NOT NULL", names)


def _texts(names: str) -> list[_Column]:
    return _columns("TEXT", names)


def _json(names: str) -> list[_Column]:
    return _columns('JSONB DEFAULT "{}" NOT NULL', names)


def _choice(name: str, values: str) -> _Column:
    listed = ", ".join(f"'{value}'" for value in values.split())
    return _Column(name, f'TEXT CHECK ("{name}" IN ({listed}))')


def _key(name: str, table: str, *, required: bool = False) -> _Column:
    return _Column(name, "INTEGER NOT NULL" if required else "INTEGER", table)


_NODE = _key("nid", "info_node", required=True)
_OWNER = [_NODE, _key("pid", "info_process", required=True)]
_THREAD = _key("tid", "info_thread")
_AGENT = _key("agent_id", "info_agent")
_EVENT = _key("event_id", "event")
_NAME = _key("name_id", "string", required=True)
_MARKER_NAME = _key("region_name_id", "string")
_QUEUE_AND_STREAM = [_key("queue_id", "info_queue"), _key("stream_id", "info_stream")]
_INTERVAL = _columns("BIGINT NOT NULL", "start end")
_EXTDATA = _json("extdata")

# fmt: off
_TABLES: dict[str, list[_Column]] = {
    "metadata": _columns("TEXT NOT NULL", "tag value"),
    "string": [_Column("string", "TEXT NOT NULL UNIQUE ON CONFLICT ABORT")],
    "info_node": [
        _Column("hash", "BIGINT NOT NULL UNIQUE"), _Column("machine_id", "TEXT NOT NULL UNIQUE"),
        *_texts("system_name hostname release version hardware_name domain_name"),
    ],
    "info_process": [
        _NODE, *_integers("ppid"), *_required("pid"), *_columns("BIGINT", "init fini start end"),
        *_texts("command"), *_json("environment extdata"),
    ],
    "info_thread": [
        _NODE, *_integers("ppid"), _OWNER[1], *_required("tid"), *_texts("name"),
        *_columns("BIGINT", "start end"), *_EXTDATA,
    ],
    "info_agent": [
        *_OWNER, _choice("type", "CPU GPU"),
        *_integers("absolute_index logical_index type_index uuid"),
        *_texts("name model_name vendor_name product_name user_name"), *_EXTDATA,
    ],
    "info_queue": [*_OWNER, *_texts("name"), *_EXTDATA],
    "info_stream": [*_OWNER, *_texts("name"), *_EXTDATA],
    "info_pmc": [
        *_OWNER, _AGENT, _choice("target_arch", "CPU GPU"), _Column("event_code", "INT"),
        *_integers("instance_id"), *_columns("TEXT NOT NULL", "name symbol"),
        *_texts("description"), _Column("long_description", 'TEXT DEFAULT ""'),
        *_texts("component"), _Column("units", 'TEXT DEFAULT ""'),
        _choice("value_type", "ABS ACCUM RELATIVE"), *_texts("block expression"),
        *_integers("is_constant is_derived"), *_EXTDATA,
    ],
    "info_code_object": [
        *_OWNER, _AGENT, *_texts("uri"), *_columns("BIGINT", "load_base load_size load_delta"),
        _choice("storage_type", "FILE MEMORY"), *_EXTDATA,
    ],
    "info_kernel_symbol": [
        *_OWNER, _key("code_object_id", "info_code_object", required=True),
        *_texts("kernel_name display_name"),
        *_integers("kernel_object kernarg_segment_size kernarg_segment_alignment"),
        *_integers("group_segment_size private_segment_size"),
        *_integers("sgpr_count arch_vgpr_count accum_vgpr_count"), *_EXTDATA,
    ],
    "track": [_NODE, _key("pid", "info_process"), _THREAD, _key("name_id", "string"), *_EXTDATA],
    "event": [
        _key("category_id", "string"), *_integers("stack_id parent_stack_id correlation_id"),
        *_json("call_stack line_info extdata"),
    ],
    "arg": [
        _key("event_id", "event", required=True), *_required("position"),
        *_columns("TEXT NOT NULL", "type name"), *_texts("value"), *_EXTDATA,
    ],
    "pmc_event": [
        _EVENT, _key("pmc_id", "info_pmc", required=True), _Column("value", "REAL DEFAULT 0.0"),
        _Column("extdata", 'JSONB DEFAULT "{}"'),
    ],
    "region": [
        *_OWNER, _key("tid", "info_thread", required=True), *_INTERVAL, _NAME, _EVENT, *_EXTDATA,
    ],
    "sample": [
        _key("track_id", "track", required=True), _Column("timestamp", "BIGINT NOT NULL"), _EVENT,
        *_EXTDATA,
    ],
    "kernel_dispatch": [
        *_OWNER, _THREAD, _key("agent_id", "info_agent", required=True),
        _key("kernel_id", "info_kernel_symbol", required=True), *_required("dispatch_id"),
        _key("queue_id", "info_queue", required=True),
        _key("stream_id", "info_stream", required=True), *_INTERVAL,
        *_integers("private_segment_size group_segment_size"),
        *_required("workgroup_size_x workgroup_size_y workgroup_size_z"),
        *_required("grid_size_x grid_size_y grid_size_z"), _MARKER_NAME, _EVENT, *_EXTDATA,
    ],
    "memory_copy": [
        *_OWNER, _THREAD, *_INTERVAL, _NAME,
        _key("dst_agent_id", "info_agent"), *_integers("dst_address"),
        _key("src_agent_id", "info_agent"), *_integers("src_address"), *_required("size"),
        *_QUEUE_AND_STREAM, _MARKER_NAME, _EVENT, *_EXTDATA,
    ],
    "memory_allocate": [
        *_OWNER, _THREAD, _AGENT, _choice("type", "ALLOC FREE REALLOC RECLAIM"),
        _choice("level", "REAL VIRTUAL SCRATCH"), *_INTERVAL, *_integers("address"),
        *_required("size"), *_QUEUE_AND_STREAM, _EVENT, *_EXTDATA,
    ],
}
# fmt: on

TABLE_COLUMNS = {f"rocpd_{name}": [c.name for c in columns] for name, columns in _TABLES.items()}
"""Each table's columns after `id` and `guid`."""


def references_to(table: str) -> list[tuple[str, str]]:
    """Each table and column that holds ids of this table's rows."""
    return [
        (f"rocpd_{name}", column.name)
        for name, columns in _TABLES.items()
        for column in columns
        if f"rocpd_{column.references}" == table
    ]


def create_tables(suffix: str, guid: str) -> str:
    return "".join(_create(name, columns, suffix, guid) for name, columns in _TABLES.items())


def _create(name: str, columns: list[_Column], suffix: str, guid: str) -> str:
    lines = ['"id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT']
    if name != "metadata":
        lines.append(f'"guid" TEXT DEFAULT "{guid}" NOT NULL')
    lines += [f'"{column.name}" {column.declaration}' for column in columns]
    lines += [
        f"FOREIGN KEY ({c.name}) REFERENCES `rocpd_{c.references}{suffix}` (id) ON UPDATE CASCADE"
        for c in columns
        if c.references
    ]
    body = ",\n    ".join(lines)
    return f"CREATE TABLE `rocpd_{name}{suffix}` (\n    {body}\n);\n"
