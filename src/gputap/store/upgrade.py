"""Brings a copy of a format 1 database to format 2, which AMD's tools can read."""

import sqlite3
from dataclasses import replace

from gputap.store import placeholders, rocpd, schema
from gputap.store.tables import Declared, Tables

_AGENT_COLUMNS = {"id": Declared("INTEGER", False), "details": Declared("TEXT", True)}


def upgrade(out: sqlite3.Connection, tables: Tables, suffix: str) -> Tables:
    """`out` holds a copy of `tables` under `suffix`. Returns them with the columns that it has."""
    out.execute("BEGIN")
    _reserve_empty_string(out, suffix)
    _add_marker_messages(out, suffix)
    out.executescript(f"""
        BEGIN;
        UPDATE `rocpd_kernel_dispatch{suffix}` SET region_name_id = {placeholders.EMPTY_STRING_ROW}
            WHERE region_name_id IS NULL;
        {schema.create_own_table("gputap_agent", suffix)}
        INSERT INTO `gputap_agent{suffix}`
            SELECT id, extdata FROM `rocpd_info_agent{suffix}` WHERE extdata != '{{}}';
        UPDATE `rocpd_info_agent{suffix}` SET extdata = '{{}}';
        {placeholders.fill_script(suffix)}
        UPDATE `gputap_metadata{suffix}` SET value = '2' WHERE tag = 'format_version';
        COMMIT;
    """)
    return replace(tables, columns={**tables.columns, "gputap_agent": _AGENT_COLUMNS})


def _reserve_empty_string(out: sqlite3.Connection, suffix: str) -> None:
    strings, row = f"`rocpd_string{suffix}`", placeholders.EMPTY_STRING_ROW
    # Strings are unique, so one that is there already has to move.
    for (old,) in out.execute(f"SELECT id FROM {strings} WHERE string = ''").fetchall():
        for table, column in rocpd.references_to("rocpd_string"):
            out.execute(f"UPDATE `{table}{suffix}` SET {column} = ? WHERE {column} = ?", [row, old])
        out.execute(f"DELETE FROM {strings} WHERE id = ?", [old])
    out.execute(f"INSERT INTO {strings} (id, string) VALUES (?, '')", [row])


def _add_marker_messages(out: sqlite3.Connection, suffix: str) -> None:
    events, strings = f"`rocpd_event{suffix}`", f"`rocpd_string{suffix}`"
    out.execute("CREATE TEMP TABLE markers (event_id INTEGER PRIMARY KEY, name_id INTEGER)")
    out.execute(f"""
        INSERT OR IGNORE INTO markers
        SELECT * FROM (
            SELECT event_id, name_id FROM `rocpd_region{suffix}`
            UNION ALL
            SELECT event_id, name_id FROM `rocpd_sample{suffix}` s
            JOIN `rocpd_track{suffix}` t ON t.id = s.track_id
        ) WHERE event_id IN (
            SELECT id FROM {events} WHERE extdata = '{{}}' AND category_id IN (
                SELECT id FROM {strings} WHERE string GLOB '{rocpd.MARKER_PREFIX}*'))
    """)
    out.execute(f"""
        UPDATE {events} SET extdata = json_object('message', (
            SELECT string FROM markers JOIN {strings} s ON s.id = name_id
            WHERE event_id = {events}.id))
        WHERE id IN (SELECT event_id FROM markers)
    """)
    out.execute("DROP TABLE temp.markers")
