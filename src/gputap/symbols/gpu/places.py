"""What is asked of a code object, and what it answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_TOOLCHAIN_FILE = re.compile(
    r"^/usr/(include|lib)/|/(cuda|rocm)[-\d.]*/(.*/)?include/|/nvidia/\w+/include/"
    r"|/include/hip/|/lib/clang/|/triton/language/"
)


@dataclass(frozen=True)
class Place:
    """`offset` counts from the start of `function`, or with none is an ELF address."""

    function: str | None
    offset: int


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int
    file_size: int = 0
    """At compile time, or zero if the compiler did not say."""


@dataclass(frozen=True)
class Instruction:
    kernel: str | None = None
    """Mangled."""
    text: str | None = None
    source: SourceLine | None = None


@dataclass(frozen=True)
class Resolved:
    instructions: dict[Place, Instruction]
    why_no_text: str = ""


def programmers_line(inlined: Sequence[SourceLine]) -> SourceLine | None:
    """Of a chain of inlined calls, innermost first, the first line outside the toolchain."""
    known = [source for source in inlined if source.line and source.file]
    own = [source for source in known if not _TOOLCHAIN_FILE.search(source.file)]
    return next(iter(own or known), None)
