"""Kernel names that fit a table and keep their telling part."""

from collections import Counter
from collections.abc import Iterable


def short_name(name: str) -> str:
    """A name that is not a kernel's stays as it is."""
    if not name.startswith("void "):
        return name
    return name.replace("(anonymous namespace)::", "").removeprefix("void ").partition("(")[0]


def short_names(names: Iterable[str]) -> dict[str, str]:
    """As `short_name`, but names that differ stay different."""
    short = {name: short_name(name) for name in names}
    uses = Counter(short.values())
    return {name: text if uses[text] == 1 else name for name, text in short.items()}
