"""Reads the CPU samples of rocprof-sys, which stores each frame as a region."""

import itertools
from collections.abc import Iterator

from gputap.model import SAMPLING_CATEGORIES
from gputap.store.tables import Tables, literal, quote


def sampled_frames(tables: Tables) -> Iterator[tuple[int, int, int, list[tuple[str, str | None]]]]:
    """Each sample's thread, start and end, and its frames' functions and files."""
    names = ", ".join(map(literal, SAMPLING_CATEGORIES))
    categories = [row for (row,) in tables.select("id", "rocpd_string", f"string IN ({names})")]
    if not categories or not tables.has("rocpd_event", "call_stack"):
        return
    strings, events = (quote(f"rocpd_{name}{tables.suffix}") for name in ("string", "event"))
    rows = tables.select(
        f"""CAST(tid AS INTEGER), CAST(start AS INTEGER), CAST("end" AS INTEGER),
        ifnull((SELECT string || '' FROM {strings} s WHERE s.id = name_id), ''),
        (SELECT nullif(json_extract(call_stack, '$.file') || '', '') FROM {events} e
         WHERE e.id = event_id AND json_valid(call_stack || ''))""",
        "rocpd_region",
        f"""(SELECT category_id FROM {events} e WHERE e.id = event_id)
        IN ({", ".join(map(str, categories))}) AND tid NOT NULL AND "end" >= start
        ORDER BY tid, start, "end", id""",
    )
    for (thread, start, end), frames in itertools.groupby(rows, lambda row: row[:3]):
        yield thread, start, end, [frame[3:] for frame in frames]
