"""Shows a hung thread's stack: whole, or only the frames that say where it is and why."""

import itertools
import posixpath
import re
from collections.abc import Sequence

from gputap.hangs.results import HungThread, StackFrame
from gputap.render.page import Page
from gputap.render.text import count_of

_INDENT = "    "
_INNER_NATIVE, _INNER_PYTHON, _INNER_OWN, _OUTER_OWN = 2, 3, 10, 2
_LIBRARY_FOLDER = re.compile(r".*/(site-packages|dist-packages|python3\.\d+t?)/")
_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)(?: const)?")


def show_stack(thread: HungThread, page: Page, shows_all: bool) -> None:
    if not thread.has_native_stack:
        page.line("(no native frames were read)", _INDENT)
    # Recursion is one line.
    runs = [(frame, len(list(run))) for frame, run in itertools.groupby(thread.stack)]
    if shows_all:
        for frame, count in runs:
            page.paragraph(_text(frame.function, frame.source, frame.module, count), _INDENT)
        return
    previous = None
    for position in _relevant_positions([frame for frame, _ in runs]):
        if previous is not None and position > previous + 1:
            skipped = sum(count for _, count in runs[previous + 1 : position])
            page.line(f"... {count_of(skipped, 'frame')}", _INDENT)
        frame, count = runs[position]
        source = _LIBRARY_FOLDER.sub("", frame.source or "")
        page.line(_text(_short(frame), source, frame.module, count), _INDENT)
        previous = position


def _relevant_positions(stack: Sequence[StackFrame]) -> list[int]:
    """The positions of the program's frames, of what they call, and of the innermost others."""
    own = [at for at, frame in enumerate(stack) if frame.origin == "program"]
    own = own[:_INNER_OWN] + own[-_OUTER_OWN:]
    libraries = [at for at, frame in enumerate(stack) if frame.origin == "library"]
    python = [at for at in libraries if stack[at].kind == "python"]
    native = [at for at in libraries if stack[at].kind != "python"]
    kept = {*own, *python[:_INNER_PYTHON], *native[:_INNER_NATIVE]}
    # Above the program's outermost frame there is only the thread's start-up code.
    if own:
        kept = {at for at in kept if at <= own[-1]}
        kept.add(max(own[0] - 1, 0))
    if not kept:
        return list(range(len(stack)))[:_INNER_OWN]
    # A line that says "1 frame" saves nothing.
    kept |= {at + 1 for at in kept if at + 2 in kept}
    return sorted(kept)


def _short(frame: StackFrame) -> str:
    """A C++ name without its template arguments and parameters."""
    if frame.kind == "python" or frame.module is None:
        return frame.function
    name, count = frame.function.replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = _INNERMOST_BRACKETS.subn("", name)
    return name or frame.function


def _text(function: str, source: str | None, module: str | None, count: int) -> str:
    place = source or posixpath.basename(module or "")
    # A function with no symbol is already named after its file, as "libcuda.so.1+0x2f0".
    text = f"{function} ({place})" if place and not function.startswith(f"{place}+") else function
    return f"{text}, {count} times" if count > 1 else text
