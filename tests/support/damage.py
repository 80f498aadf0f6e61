"""Seeded damage. GPUTAP_DAMAGE_ROUNDS asks for a longer run, as .ci/full does."""

import os

ROUNDS = int(os.environ.get("GPUTAP_DAMAGE_ROUNDS", "30"))
_EXTREMES = (b"\0" * 8, b"\xff" * 8, b"\xff" * 7 + b"\x7f", b"\0" * 7 + b"\x80", b"\x01")


def damaged(whole, chance):
    """Cut short, or with a few bytes or whole numbers changed, or with a piece out of place."""
    data, place = bytearray(whole), chance.randrange(len(whole))
    match chance.randrange(5):
        case 0:
            del data[place:]
        case 1:
            start = chance.randrange(len(whole)) & ~7
            data[place & ~7 : place & ~7] = whole[start : start + 8 * chance.randrange(1, 64)]
        case 2:
            for place in chance.choices(range(0, len(whole), 4), k=chance.choice([1, 4, 16])):
                extreme = chance.choice(_EXTREMES)[-chance.choice([4, 8]) :]
                data[place : place + len(extreme)] = extreme
        case _:
            filled = [place for place, byte in enumerate(whole) if byte] or [0]
            for place in chance.choices(filled, k=chance.choice([1, 4, 16])):
                data[place] ^= 1 << chance.randrange(8)
    return bytes(data)
