import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gputap.symbols.gpu.address_table import STRAY, AddressTable, Load

BASE = 0xFFFF_7F00_0000_0000


def by_address(table, *samples):
    name, offset, device, time = zip(*samples, strict=True)
    words = (np.array(column, np.uint64) for column in (name, offset))
    found, offsets = table.by_address(*words, np.array(device), np.array(time))
    return list(zip(found.tolist(), offsets.tolist(), strict=True))


def test_two_objects_at_one_address_are_told_apart_by_time():
    table = AddressTable()
    table.load(Load(1, 0, BASE, 0x100))
    table.unload(1, 50)
    table.load(Load(2, 0, BASE, 0x200, loaded=60))
    assert by_address(
        table,
        (1, 8, 0, 10),
        (2, 8, 0, 70),
        (0, BASE + 8, 0, 10),
        (0, BASE + 0x108, 0, 70),
        (2, 8, 0, 10),  # named after the address had changed hands
    ) == [(0, 8), (1, 8), (0, 8), (1, 0x108), (0, 8)]


def test_strays_are_credited_to_no_object():
    table = AddressTable()
    table.load(Load(1, 0, BASE, 0x100, loaded=10))
    table.load(Load(2, 0, BASE + 0x100, 0x100, loaded=10))
    table.unload(1, 50)
    strays = [
        (0, BASE - 1, 0, 20),
        (0, BASE + 0x200, 0, 20),
        (1, 0x100, 0, 20),
        (1, 8, 0, 9),
        (1, 8, 0, 50),
        (0, BASE, 1, 20),
        (7, BASE, 0, 20),
    ]
    assert {index for index, _ in by_address(table, *strays)} == {STRAY}


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=12))
def test_an_address_maps_to_whatever_held_it_then(changes):
    table, holders, samples, expected = AddressTable(), {}, [(0, 1, 0, 0)], [STRAY]
    for step, (slot, reloads) in enumerate(changes):
        if slot in holders:
            table.unload(table.loads[holders.pop(slot)].code_object, 10 * step)
        if reloads:
            holders[slot] = len(table.loads)
            table.load(Load(slot + 1, 0, BASE + slot * 16, 16, loaded=10 * step))
        for asked in range(4):
            samples += [(0, BASE + asked * 16 + 15, 0, 10 * step), (asked + 1, 0, 0, 10 * step + 9)]
            expected += [holders.get(asked, STRAY)] * 2
    assert [index for index, _ in by_address(table, *samples)] == expected


def test_a_cubin_is_named_by_its_content_at_any_time():
    table = AddressTable()
    table.load(Load(BASE, 0))
    table.load(Load(BASE, 0, image=b"late"))
    table.unload(BASE, 5)
    names = np.array([BASE, BASE, 9], np.uint64)
    found = table.by_checksum(names, np.array([0, 1, 0]), np.array([7, 7, 7]))
    assert len(set(found)) == len(table.loads) == 3
    assert [table.image(index) for index in found] == [b"late", b"late", None]
