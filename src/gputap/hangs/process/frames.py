"""Whose code a frame is: the program's, a library's or the system's."""

import functools
import posixpath
import re
from collections.abc import Sequence
from typing import Literal

from gputap.model import Frame
from gputap.store.stacks import is_library_file, own_python_line
from gputap.symbols.cpu.merge import is_interpreter

SYSTEM_LIBRARY = re.compile(
    r"(libc|libpthread|librt|libstdc\+\+|libgcc_s|ld-linux|libgputap_\w+)[.-].*|\[vdso\]"
)
_INSTALLED_LIBRARY = re.compile(r"/(lib(64)?|(site|dist)-packages)/.*\.so\b")
_PACKAGE = re.compile(r"(?:site|dist)-packages/(\w+)")
# A console script that pip wrote, or the command with which multiprocessing spawns a worker.
_LAUNCHER = re.compile(r".*/bin/[\w-]+|<string>")
_SYSTEM_HEADERS = ("/usr/include/", "/usr/lib/")


def is_in(libraries: re.Pattern[str], frame: Frame) -> bool:
    return libraries.fullmatch(posixpath.basename(frame.module or "")) is not None


@functools.lru_cache(maxsize=1 << 14)
def origin_of(frame: Frame) -> Literal["program", "library", "system"]:
    if frame.kind == "python":
        return "library" if is_library_file(frame.file or "") else "program"
    if is_in(SYSTEM_LIBRARY, frame) or is_interpreter(frame) or frame.function == "_start":
        return "system"
    # Placeholders such as "(callers unknown)" have no module.
    if frame.module is None or _INSTALLED_LIBRARY.search(frame.module):
        return "library"
    return "library" if (frame.file or "").startswith(_SYSTEM_HEADERS) else "program"


def own_frame(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame that has a line of the program's code. `frames` are outermost first."""
    native = (
        frame
        for frame in reversed(frames)
        if frame.file
        and not frame.file.startswith(_SYSTEM_HEADERS)
        and not is_in(SYSTEM_LIBRARY, frame)
    )
    return _installed_program_frame(frames) or own_python_line(frames) or next(native, None)


def _installed_program_frame(frames: Sequence[Frame]) -> Frame | None:
    """For a program in site-packages, such as vLLM: the innermost frame of its own package."""
    python = [frame for frame in frames if frame.kind == "python" and frame.file]
    for frame in python:
        if origin_of(frame) == "program" and not _LAUNCHER.fullmatch(frame.file or ""):
            return None
    packages = [(_PACKAGE.search(frame.file or ""), frame) for frame in python]
    installed = [(match[1], frame) for match, frame in packages if match]
    outermost = installed[0][0] if installed else None
    return next((frame for package, frame in reversed(installed) if package == outermost), None)
