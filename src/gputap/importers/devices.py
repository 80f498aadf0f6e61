"""GPUs, streams and waits of the sources that number their GPUs from zero."""

from collections.abc import Mapping

import numpy as np

from gputap._native.sqlite import Ints, Texts
from gputap.importers.builder import Columns, ProcessBuilder, distinct
from gputap.model import NULL

HOST_ROW = 0
SYNC_KINDS = ("event_record", "event_sync", "stream_wait", "stream_sync", "device_sync")
"""In the order of CUPTI's synchronization types, whose zero is not used."""

_NO_ID = 0xFFFFFFFF


def valid_ids(values: Ints) -> Ints:
    """CUPTI writes "none" as all ones, which the sources print signed or unsigned."""
    return np.where((values < 0) | (values == _NO_ID), NULL, values)


class Devices:
    def __init__(self, builder: ProcessBuilder) -> None:
        self._builder = builder
        self._streams: dict[tuple[int, int], int] = {}
        self._describe(HOST_ROW, "CPU", 0)

    def agent_rows(self, devices: Ints) -> Ints:
        devices = np.where(devices < _NO_ID, valid_ids(devices), NULL)
        for device in distinct(devices):
            if device + 1 not in self._builder.agents:
                self._describe(device + 1, "GPU", device)
        return np.where(devices == NULL, NULL, devices + 1)

    def name_all(self, products: Mapping[int, str]) -> None:
        """By ordinal. Where all GPUs are alike, one that is numbered otherwise is like them."""
        alike = set(products.values())
        for row in self._builder.agents.keys() - {HOST_ROW}:
            if product := products.get(row - 1) or (len(alike) == 1 and min(alike)):
                self._builder.agents[row].update(name=product, product_name=product)

    def stream_rows(self, agents: Ints, streams: Ints) -> Ints:
        """A stream's own number, unless another GPU has one of that number, as under ROCm."""
        streams = valid_ids(streams)
        rows = streams.copy()
        for agent in distinct(agents):
            mine = (agents == agent) & (streams != NULL)
            numbers, inverse = np.unique(streams[mine], return_inverse=True)
            found = [self._stream_row(agent, number) for number in numbers.tolist()]
            rows[mine] = np.array(found, np.int64)[inverse]
        return rows

    def add_syncs(self, kinds: Ints, columns: Columns) -> None:
        """`kinds` index SYNC_KINDS; `columns` are those of gputap_sync."""
        kept = (kinds >= 0) & (kinds < len(SYNC_KINDS)) & (columns["stack_id"] > 0)
        self._builder.writer.lose(
            "unusable_sync_records", int(np.sum(~kept)), "of an unknown kind, or of no call"
        )
        self._builder.writer.insert(
            "gputap_sync",
            kind=Texts.of(SYNC_KINDS, kinds[kept]),
            **{name: column[kept] for name, column in columns.items()},
        )

    def _stream_row(self, agent: int, number: int) -> int:
        if (agent, number) not in self._streams:
            row, taken = number, self._builder.streams
            while row in taken:
                row += 1000
            taken[row] = {"agent_id": agent}
            self._streams[agent, number] = row
        return self._streams[agent, number]

    def _describe(self, row: int, kind: str, index: int) -> None:
        self._builder.agents[row] = {
            "type": kind,
            "absolute_index": row,
            "logical_index": row,
            "type_index": index,
            "name": kind,
        }
