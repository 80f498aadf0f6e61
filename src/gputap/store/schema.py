"""The whole schema: rocpd's tables, our own (tables/*.sql) and the views over them (views.sql)."""

import functools
import re
from pathlib import Path

from gputap.store import placeholders, rocpd

FORMAT_VERSION = 2
"""Of the gputap_* tables, and of what we put in rocpd's. upgrade.py shows what 2 changed."""
LARGE_PAGE_BYTES, SMALL_PAGE_BYTES = 32768, 4096
SMALL_DATABASE_BYTES = 8 << 20
"""A process's database under this size gets small pages."""

_FOLDER = Path(__file__).parent


@functools.cache
def _own_tables() -> str:
    return "".join(path.read_text() for path in sorted(_FOLDER.glob("tables/*.sql")))


def own_table_names() -> list[str]:
    return re.findall(r"CREATE TABLE (\w+)\{suffix\}", _own_tables())


def create_own_table(name: str, suffix: str) -> str:
    (statement,) = re.findall(rf"CREATE TABLE {name}\{{suffix\}}.*?\n\);", _own_tables(), re.DOTALL)
    return str(statement).replace("{suffix}", suffix)


def convenience_views() -> str:
    return (
        (_FOLDER / "views.sql")
        .read_text()
        .format(
            unknown=placeholders.ROW,
            unknown_name=placeholders.NAME,
            empty_string=placeholders.EMPTY_STRING_ROW,
        )
    )


def view_queries() -> dict[str, str]:
    return dict(re.findall(r"CREATE VIEW (\w+) AS\s(.*?);", convenience_views(), re.DOTALL))


def suffix_of(guid: str) -> str:
    return "_" + guid.replace("-", "_")


def create_database(guid: str) -> str:
    """The script that makes an empty database for one process."""
    suffix = suffix_of(guid)
    parts = [rocpd.create_tables(suffix, guid), _own_tables().replace("{suffix}", suffix)]
    parts += [f"CREATE VIEW {t} AS SELECT * FROM `{t}{suffix}`;\n" for t in rocpd.TABLE_COLUMNS]
    # Our tables save the space of a guid in each row; their views supply it.
    parts += [
        f"CREATE VIEW {table} AS SELECT '{guid}' AS guid, * FROM `{table}{suffix}`;\n"
        for table in own_table_names()
    ]
    return "".join([*parts, convenience_views()])
