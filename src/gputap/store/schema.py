"""The whole schema: rocpd's tables, our own (tables/*.sql) and the views over them (views.sql)."""

import functools
import re
from pathlib import Path

from gputap.store import rocpd

FORMAT_VERSION = 1
"""Of the gputap_* tables."""
LARGE_PAGE_BYTES, SMALL_PAGE_BYTES = 32768, 4096
SMALL_DATABASE_BYTES = 8 << 20
"""A process's database under this size gets small pages."""

_FOLDER = Path(__file__).parent


@functools.cache
def _own_tables() -> str:
    return "".join(path.read_text() for path in sorted(_FOLDER.glob("tables/*.sql")))


def own_table_names() -> list[str]:
    return re.findall(r"CREATE TABLE (\w+)\{suffix\}", _own_tables())


def convenience_views() -> str:
    return (_FOLDER / "views.sql").read_text()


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
