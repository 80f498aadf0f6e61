"""Marker ranges become regions, and marks become samples."""

import struct
from collections.abc import Iterator

import numpy as np

from gputap._native.sqlite import Ints, number_distinct
from gputap.ingest.arguments import Arguments
from gputap.ingest.context import Context
from gputap.ingest.spans import OPEN
from gputap.ingest.threads import Threads
from gputap.model import decode_text
from gputap.spool.records import Rows, split
from gputap.store.columns import distinct_rows

_TYPES = {"i": "int", "I": "int", "u": "int", "f": "float", "F": "float"}
_BINARY = {"i": "<q", "u": "<Q", "f": "<d"}

_Argument = tuple[str, str, str]


class Markers:
    def __init__(self, context: Context, threads: Threads) -> None:
        self._context = context
        self._writer = context.writer
        self._threads = threads

    def add(self, rows: Rows) -> None:
        if len(rows) == 0:
            return
        writer = self._writer
        tail, parsed = self._parse(rows)
        name = writer.strings(name for name, _ in parsed)[tail]
        thread, start = self._threads.rows(rows["thread"]), rows["start"]
        is_mark = rows.flag("Marker.IsInstant")
        categories = writer.strings(["MARKER_CORE_RANGE_API", "MARKER_CORE_API"])
        category = categories[is_mark.astype(np.int64)]
        events = writer.add_events(
            len(rows),
            category_id=category,
            stack_id=rows["id"],
            extdata=writer.marker_extdata(name),
        )

        is_open = (rows["end"] == OPEN) | rows.flag("Marker.IsOpen")
        end = np.where(rows["end"] == OPEN, self._context.end_ns, rows["end"])
        ranges = {"tid": thread, "start": start, "end": end, "name_id": name, "event_id": events}
        writer.insert("rocpd_region", **{key: values[~is_mark] for key, values in ranges.items()})
        writer.insert("gputap_call", id=events[is_open], is_open=1)

        track, keys = distinct_rows(thread[is_mark], name[is_mark])
        tracks = np.array([self._context.track(*key) for key in keys], np.int64)
        writer.insert(
            "rocpd_sample",
            track_id=tracks[track],
            timestamp=start[is_mark],
            event_id=events[is_mark],
        )
        self._write_arguments(events, tail, [arguments for _, arguments in parsed])

    def _parse(self, rows: Rows) -> tuple[Ints, list[tuple[str, list[_Argument]]]]:
        """Each row's index into a list of the distinct names with their arguments."""
        tails = rows.tails()
        short, first = number_distinct(tails.offsets, tails.data)
        distinct = split(rows.take(first).tails())
        tail, keys = distinct_rows(short, rows["long_tail"])
        return tail, [_parse(distinct[i] or self._context.texts.raw(long)) for i, long in keys]

    def _write_arguments(self, events: Ints, tail: Ints, parsed: list[list[_Argument]]) -> None:
        flat = [argument for arguments in parsed for argument in arguments]
        if not flat:
            return
        out = Arguments()
        kinds = np.array([out.label(kind) for kind, _, _ in flat])
        names = np.array([out.label(name) for _, name, _ in flat])
        out.values([value for _, _, value in flat])
        counts = np.array([len(arguments) for arguments in parsed])
        each = counts[tail]
        position = np.arange(each.sum()) - np.repeat(np.cumsum(each) - each, each)
        chosen = np.repeat((np.cumsum(counts) - counts)[tail], each) + position
        out.add(np.repeat(events, each), position, kinds[chosen], names[chosen], chosen)
        out.write(self._writer)


def _parse(tail: bytes) -> tuple[str, list[_Argument]]:
    fields = _fields(tail)
    name = decode_text(next(fields, b"(name lost)"))
    arguments = []
    for raw_letter, key, value in zip(fields, fields, fields, strict=False):
        letter = decode_text(raw_letter)
        is_binary = letter in _BINARY and len(value) == 8
        text = str(struct.unpack(_BINARY[letter], value)[0]) if is_binary else decode_text(value)
        arguments.append((_TYPES.get(letter, "str"), decode_text(key), text))
    return name, arguments


def _fields(tail: bytes) -> Iterator[bytes]:
    """The name, then each argument's type, name and value."""
    at, number = 0, 0
    while at < len(tail):
        if number % 3 == 1:
            size = 1
        else:
            size, at = int.from_bytes(tail[at : at + 4], "little"), at + 4
        yield tail[at : at + size]
        at, number = at + size, number + 1
