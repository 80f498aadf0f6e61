"""Reads records as numpy arrays, by the layouts that the build took from native/wire."""

import functools
import itertools
import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputap import _native
from gputap._native.spool import gather, index_records
from gputap._native.sqlite import Ints, Texts
from gputap.model import decode_text


@functools.cache
def _layouts() -> Any:
    return json.loads(_native.built_file("records.json").read_bytes())


@functools.cache
def dtype_of(record: str) -> np.dtype[np.void]:
    fields = _layouts()["records"][record]["fields"]
    return np.dtype([(name, code, tuple(shape)) for name, code, shape in fields])


def constant(name: str) -> int:
    """`NoDevice`, or a record's own, such as `Marker.IsOpen`."""
    record, _, own = name.rpartition(".")
    return int((_layouts()["records"][record] if record else _layouts())["constants"][own])


@dataclass(frozen=True)
class Rows:
    """Records of one kind. Indexing by a field's name gives it as signed integers."""

    fields: NDArray[np.void]
    _data: bytes
    _tail_starts: Ints
    tail_sizes: Ints

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, name: str) -> Ints:
        return self.fields[name].astype(np.int64)

    def flag(self, name: str) -> NDArray[np.bool_]:
        return np.asarray(self.fields["flags"] & constant(name) != 0)

    def take(self, rows: NDArray[Any]) -> "Rows":
        return Rows(self.fields[rows], self._data, self._tail_starts[rows], self.tail_sizes[rows])

    def tails(self) -> Texts:
        return gather(self._data, self._tail_starts, self.tail_sizes)

    def places(self) -> tuple[Ints, Ints]:
        """The offset and the padded size of each whole record."""
        head, alignment = self.fields.dtype.itemsize, constant("RecordAlignment")
        return self._tail_starts - head, -(-(head + self.tail_sizes) // alignment) * alignment

    def dicts(self) -> list[dict[str, Any]]:
        names = self.fields.dtype.names or ()
        return [dict(zip(names, row, strict=True)) for row in self.fields.tolist()]


class Records:
    """The whole records of a file. A kill may have cut the last one short."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offsets, self._kinds, self._sizes = index_records(data)
        end = int(self._offsets[-1] + self._sizes[-1]) if len(self._offsets) else 0
        self.is_cut = len(data) - end >= 8

    def __len__(self) -> int:
        return len(self._offsets)

    def rows(self, record: str) -> Rows:
        dtype = dtype_of(record)
        size = dtype.itemsize
        chosen = np.flatnonzero((self._kinds == constant(f"{record}.Kind")) & (self._sizes >= size))
        starts = self._offsets[chosen]
        fields = gather(self._data, starts, np.full(len(starts), size)).data.view(dtype)
        return Rows(fields, self._data, starts + size, self._sizes[chosen] - size)


class TextTable:
    """What each wire::TextId stands for. One that did not arrive whole is empty."""

    def __init__(self, definitions: Records) -> None:
        parts = definitions.rows("TextPart")
        parts = parts.take(np.argsort(parts["offset"], kind="stable"))
        pieces: dict[tuple[int, int], list[bytes]] = defaultdict(list)
        keys = zip(parts["id"].tolist(), parts["total"].tolist(), strict=True)
        for key, piece in zip(keys, split(parts.tails()), strict=True):
            pieces[key].append(piece)
        joined = ((number, total, b"".join(found)) for (number, total), found in pieces.items())
        self._bytes = {number: text for number, total, text in joined if len(text) == total}

    def raw(self, number: int) -> bytes:
        return self._bytes.get(number, b"")

    def __getitem__(self, number: int) -> str:
        return decode_text(self.raw(number))


def split(texts: Texts) -> list[bytes]:
    data, offsets = texts.data.tobytes(), texts.offsets.tolist()
    return [data[start:end] for start, end in itertools.pairwise(offsets)]
