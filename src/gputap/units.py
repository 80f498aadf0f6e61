"""Reads times as users write them, for every option and argument that takes one."""

import re
from fractions import Fraction

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "min": 60 * 10**9,
    "h": 3600 * 10**9,
}
_DURATION = re.compile(r"(-?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))\s*([a-zµ]*)")


def parse_duration(text: str, default_unit: str = "") -> Fraction | None:
    """`2.5s` or `2m` in nanoseconds, or None if it is not a time. It may be negative.

    A bare number is a time only if there is a `default_unit`.
    """
    match = _DURATION.fullmatch(text.strip().lower())
    if not match or (unit := match[2] or default_unit) not in _NANOSECONDS:
        return None
    return Fraction(match[1]) * _NANOSECONDS[unit]
