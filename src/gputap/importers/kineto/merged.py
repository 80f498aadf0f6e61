"""Traces that hold several ranks, as SGLang merges them: with pids such as `[TP01] 4711`."""

import re
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from gputap.importers.chrome import ChromeTrace, read_trace
from gputap.importers.chrome.spans import Id
from gputap.importers.json_stream import decode_each

_LABEL = re.compile(r"\[[^\]]*\d[^\]]*\]|rank[ _:=-]?\d+", re.IGNORECASE)
_LABELLED_PID = re.compile(rb'"pid"\s*:\s*"[^"]*?(?:%b)' % _LABEL.pattern.encode(), re.IGNORECASE)
_AXIS = re.compile(r"([A-Za-z]*)[ _:=]?(\d{1,9})")


class _Event(msgspec.Struct, gc=False):
    ph: str = ""
    name: str = ""
    pid: Id = 0
    ts: Any = None


def is_merged(head: bytes) -> bool:
    return bool(_LABELLED_PID.search(head))


@lru_cache(4096)
def split_pid(pid: Id) -> tuple[str, Id]:
    """The label of its rank, which may be empty, and the pid that it had before the merge."""
    if not isinstance(pid, str) or not (label := _LABEL.search(pid)):
        return "", pid
    rest = (pid[: label.start()] + pid[label.end() :]).strip(" _-:/()")
    return label[0], int(rest) if rest.isdecimal() and len(rest) < 19 else rest


def ranks_of(labels: Collection[str]) -> dict[str, int]:
    """A label's first number, if no two share it. Else ranks count through pipeline stages."""
    axes = {label: [(axis, int(n)) for axis, n in _AXIS.findall(label)] for label in labels}
    first = {label: numbers[0][1] for label, numbers in axes.items()}
    if len(set(first.values())) == len(first):
        return first

    def outermost_first(label: str) -> list[int]:
        numbers = dict(axes[label])
        return [numbers.get("PP", 0), numbers.get("DP", 0), *numbers.values()]

    return {label: rank for rank, label in enumerate(sorted(labels, key=outermost_first))}


def first_events(path: Path, merged: bool) -> list[tuple[str, str]]:
    """The name and time of each rank's first event, which identify it across files."""

    def read(trace: ChromeTrace) -> list[tuple[str, str]]:
        found: dict[str, tuple[str, str]] = {}
        for piece in trace.pieces():
            for event in decode_each(piece, _Event)[0]:
                if event.ph == "X":
                    found.setdefault(split_pid(event.pid)[0], (event.name, str(event.ts)))
            if found and not merged:
                break
        return list(found.values())

    return read_trace(path, read)
