"""Makes JSON of a trace whose writer printed names and values without escaping them.

Kineto, rocprof and rpd2tracing all fill in text templates. They leave quotes and backslashes in
strings, empty values, bare words such as N/A, and stray commas.
"""

import json
import re
from itertools import islice
from typing import BinaryIO

import msgspec

from gputap.importers import limits
from gputap.importers.json_stream import PIECE_BYTES, decode

_BETWEEN_EVENTS = re.compile(rb',(?=\s*\{\s*"(?:ph|name|pid)"\s*:)')
_START_OF_EVENTS = re.compile(rb'^(?:\xef\xbb\xbf)?\s*\[|"traceEvents"\s*:\s*\[')
_END_OF_EVENTS = re.compile(rb'\}(?=\s*+,?\s*+\]\s*+(?:,\s*"|\}|\Z))')
_MOST_ENDS_TRIED = 4
_STRING = rb'"(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'
_AFTER_MEMBER = rb'(?=\s*(?:,\s*"[^"\n]{1,80}"\s*:|,?\s*\}\s*(?:[,\]}]|\Z)|,\s*\Z))'
_LITERAL = rb"(?:-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|null)\s*(?:[,}]|\Z)"
_LONGEST_UNESCAPED = 1 << 14
_TOKEN = re.compile(
    rb"""
      :\s*+ %(string)b %(after)b
    | :\s*+ "(?P<unescaped>.{0,%(longest)d}?)" %(after)b
    | :\s*+ (?!["{\[]|%(literal)b) (?P<bare>[^,}\n]*+)
    | (?P<stray>(?<=[{\[])\s*+,|,(?=\s*+[,}\]]))
    | %(string)b
    """
    % {
        b"string": _STRING,
        b"after": _AFTER_MEMBER,
        b"literal": _LITERAL,
        b"longest": _LONGEST_UNESCAPED,
    },
    re.VERBOSE | re.DOTALL,
)


class RepairedFile:
    """An event that cannot be repaired becomes `null`, for the importer to count."""

    def __init__(self, file: BinaryIO) -> None:
        self.repaired_events = 0
        self._file = file
        self._unread = b""
        self._ready = b""
        self._is_in_events = False

    def read(self, size: int) -> bytes:
        while len(self._ready) < size and self._repair_more():
            pass
        taken, self._ready = self._ready[:size], self._ready[size:]
        return taken

    def _repair_more(self) -> bool:
        more = self._file.read(PIECE_BYTES)
        self._unread += more
        if not self._is_in_events and (start := _START_OF_EVENTS.search(self._unread)):
            self._ready += _repair(self._unread[: start.end()])
            self._unread = self._unread[start.end() :]
            self._is_in_events = True
        if self._is_in_events:
            *events, self._unread = _BETWEEN_EVENTS.split(self._unread)
            if not _are_values(b",".join(events)):
                events = list(map(self._as_json, events))
            self._ready += b"".join(event + b"," for event in events if event.strip())
        if not more:
            self._ready += self._last_event_and_rest(self._unread)
            self._unread = b""
        elif len(self._unread) > limits.MAX_ITEM_BYTES:
            self._ready, self._unread = self._ready + self._unread, b""
        return bool(more)

    def _last_event_and_rest(self, text: bytes) -> bytes:
        ends = [end.end() for end in islice(_END_OF_EVENTS.finditer(text), _MOST_ENDS_TRIED)]
        if not ends:
            return _repair(text)
        end = next((end for end in ends if _are_values(_repair(text[:end]))), ends[0])
        return self._as_json(text[:end]) + _repair(text[end:])

    def _as_json(self, event: bytes) -> bytes:
        if _are_values(event):
            return event
        if not _are_values(repaired := _repair(event)):
            return b"null"
        self.repaired_events += 1
        return repaired


def _are_values(text: bytes) -> bool:
    try:
        decode(b"[%b]" % text, list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _repair(text: bytes) -> bytes:
    return _TOKEN.sub(_repair_token, text)


def _repair_token(token: re.Match[bytes]) -> bytes:
    if token.lastgroup is None:
        return token[0]
    if token.lastgroup == "stray":
        return b""
    text = token[token.lastgroup].decode("utf-8", "backslashreplace")
    value = text if token.lastgroup == "unescaped" else text.strip() or None
    return b":" + json.dumps(value).encode()
