"""Which code object was loaded where and when, for any vendor."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]
Words = NDArray[np.uint64]

STRAY = -1
"""In the place of a load's index: the sample lies in no code object."""


@dataclass
class Load:
    """One stay of a code object in a GPU's memory."""

    code_object: int
    """What the vendor calls it."""
    device: int
    base: int = 0
    size: int = 0
    delta: int = 0
    loaded: int | None = None
    """None if before the recording."""
    unloaded: int | None = None
    image: bytes | None = None
    uri: str | None = None

    def holds(self, time: Rows) -> NDArray[np.bool_]:
        end = np.iinfo(np.int64).max if self.unloaded is None else self.unloaded
        return (time >= (self.loaded or 0)) & (time < end)


class AddressTable:
    """Give it loads and unloads in time order, then ask."""

    def __init__(self) -> None:
        self.loads: list[Load] = []
        self._by_name: dict[int, list[int]] = defaultdict(list)

    def load(self, load: Load) -> None:
        """A second report of an object that is still loaded only adds what the first lacked."""
        for known in self._named(load.code_object):
            if known.unloaded is None and (known.device, known.base) == (load.device, load.base):
                known.image, known.uri = known.image or load.image, known.uri or load.uri
                return
        self._by_name[load.code_object].append(len(self.loads))
        self.loads.append(load)

    def unload(self, code_object: int, time: int) -> None:
        for known in self._named(code_object):
            if known.unloaded is None:
                known.unloaded = time

    def by_checksum(self, checksum: Words, device: Rows, time: Rows) -> Rows:
        """The loads of objects that are named by their content, as cubins are.

        Such a name is right at any time, so an object whose load was never seen gets an entry.
        """
        found = np.empty(len(checksum), np.int64)
        for name in np.unique(checksum).tolist():
            named = checksum == name
            for gpu in np.unique(device[named]).tolist():
                if all(known.device != gpu for known in self._named(name)):
                    self.load(Load(name, gpu))
                rows = np.flatnonzero(named & (device == gpu))
                stays = np.array([i for i in self._by_name[name] if self.loads[i].device == gpu])
                starts = [self.loads[index].loaded or 0 for index in stays]
                found[rows] = stays[np.maximum(np.searchsorted(starts, time[rows], "right") - 1, 0)]
        return found

    def by_address(
        self, name: Words, offset: Words, device: Rows, time: Rows
    ) -> tuple[Rows, Words]:
        """Each sample's load and its offset there; or `STRAY`, and its address if that is known.

        `offset` counts from the base of the object `name`, and where that is zero is an address.
        The vendor may have named an object that took the address only later, so time decides.
        """
        address, has_address = offset.copy(), name == 0
        for code_object in np.unique(name[name != 0]).tolist():
            rows = np.flatnonzero(name == code_object)
            for number, load in enumerate(self._named(code_object)):
                chosen = rows[load.holds(time[rows])] if number else rows
                address[chosen] = offset[chosen] + np.uint64(load.base)
                has_address[chosen] = offset[chosen] < load.size

        found = np.full(len(name), STRAY, np.int64)
        order = np.flatnonzero(has_address)
        order = order[np.argsort(address[order])]
        ordered, result = address[order], address.copy()
        for index, load in enumerate(self.loads):
            bounds = np.array([load.base, min(load.base + load.size, 2**64 - 1)], np.uint64)
            rows = order[slice(*np.searchsorted(ordered, bounds))]
            rows = rows[load.holds(time[rows]) & (device[rows] == load.device)]
            found[rows], result[rows] = index, address[rows] - np.uint64(load.base)
        return found, result

    def image(self, index: int) -> bytes | None:
        """A load's bytes. A cubin's may have come with another load of it."""
        load = self.loads[index]
        same = [] if load.size else self._named(load.code_object)
        return load.image or next((other.image for other in same if other.image), None)

    def _named(self, code_object: int) -> list[Load]:
        return [self.loads[index] for index in self._by_name.get(code_object, ())]
