"""The ways to spell a kernel's name."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

Spelling: TypeAlias = Literal["demangled", "mangled", "truncated"]


def spell(symbol: Mapping[str, Any], spelling: Spelling) -> str:
    """The name of a rocpd_info_kernel_symbol row."""
    mangled, shown = symbol["kernel_name"], symbol["display_name"]
    name: str = ((mangled or shown) if spelling == "mangled" else (shown or mangled)) or ""
    name = name.removesuffix(" [clone .kd]").removesuffix(".kd")
    return truncate(name) if spelling == "truncated" else name


def truncate(name: str) -> str:
    """`void at::native::fill<float>(int)` is `fill`."""
    outside, depth = [], 0
    for piece in re.split(r"([<(>)])", name.replace("->", "")):
        if piece in ("<", "("):
            depth += 1
        elif piece in (">", ")"):
            depth -= 1
        elif depth == 0:
            outside.append(piece)
    if depth or outside == [name]:
        return name
    words = [word for word in re.split(r"::|\s", "".join(outside)) if word not in ("", "const")]
    return words[-1] if words else name
