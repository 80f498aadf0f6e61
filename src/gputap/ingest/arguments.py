"""Collects the arguments of many spans, and writes them in the order of their events."""

from collections.abc import Sequence

import numpy as np

from gputap._native.sqlite import Ints, Texts
from gputap.store.writer import DatabaseWriter


class Arguments:
    def __init__(self) -> None:
        self._parts: list[Ints] = []
        self._labels: dict[str, int] = {}
        self._values: list[str] = []

    def label(self, text: str) -> int:
        """The code of a name or a type."""
        return self._labels.setdefault(text, len(self._labels))

    def values(self, texts: Sequence[str]) -> int:
        """The code of the first of `texts`. The others follow it."""
        self._values += texts
        return len(self._values) - len(texts)

    def add(
        self, events: Ints, position: Ints | int, kind: Ints | int, name: Ints | int, value: Ints
    ) -> None:
        """A negative `value` is unknown."""
        self._parts.append(np.stack(np.broadcast_arrays(events, position, kind, name, value)))

    def write(self, writer: DatabaseWriter) -> None:
        if not self._parts:
            return
        rows = np.concatenate(self._parts, axis=1)
        events, position, kind, name, value = rows[:, np.argsort(rows[0], kind="stable")]
        writer.insert(
            "rocpd_arg",
            event_id=events,
            position=position,
            type=Texts.of(self._labels, kind),
            name=Texts.of(self._labels, name),
            value=Texts.of(self._values, value),
        )
