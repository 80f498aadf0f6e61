"""A GPU profiler that attaches to running programs and says why they are slow or stuck."""

import importlib
import os
from typing import TYPE_CHECKING

from gputap.errors import (
    AttachError,
    GputapError,
    GputapWarning,
    RecordingError,
    TraceError,
    UsageError,
)

if TYPE_CHECKING:
    from gputap._markers import Range as range
    from gputap._markers import mark
    from gputap._recording import Recording, attach, record
    from gputap._results import *  # noqa: F403
    from gputap.api import Trace
    from gputap.hangs.explain import hang

__all__ = [
    "AttachError",
    "GputapError",
    "GputapWarning",
    "Recording",
    "RecordingError",
    "Trace",
    "TraceError",
    "UsageError",
    "attach",
    "get_include",
    "hang",
    "mark",
    "open",
    "range",
    "record",
]

# A program that only sets markers should not pay for importing numpy.
_HOMES = {
    "range": ("_markers", "Range"),
    "mark": ("_markers", "mark"),
    "Recording": ("_recording", "Recording"),
    "attach": ("_recording", "attach"),
    "record": ("_recording", "record"),
    "Trace": ("api", "Trace"),
    "hang": ("hangs.explain", "hang"),
}


def open(*inputs: str | os.PathLike[str], scheduler: str | None = None) -> "Trace":
    """Opens files, folders and globs, in any format that gputap reads. See `Trace`."""
    from gputap.api import Trace

    return Trace(*inputs, scheduler=scheduler)


def get_include() -> str:
    """The folder that holds gputap.h."""
    return os.path.join(os.path.dirname(__file__), "include")  # noqa: PTH118, PTH120


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        module, attribute = _HOMES.get(name, ("_results", name))
        # Only a class can be a result type; other names must not cost the import.
        if name in _HOMES or name[:1].isupper():
            home = importlib.import_module(f"gputap.{module}")
            if hasattr(home, attribute):
                globals()[name] = getattr(home, attribute)
                return globals()[name]
        raise AttributeError(f"module 'gputap' has no attribute {name!r}")

    def __dir__() -> list[str]:
        results = vars(importlib.import_module("gputap._results"))
        return [*__all__, *(name for name in results if name[0].isupper())]
