"""A GPU profiler that attaches to running programs and says why they are slow or stuck."""

import importlib
import os
import threading
from typing import TYPE_CHECKING

from gputap.errors import AttachError as AttachError
from gputap.errors import GputapError as GputapError
from gputap.errors import GputapWarning as GputapWarning
from gputap.errors import LossError as LossError
from gputap.errors import RecordingError as RecordingError
from gputap.errors import TraceError as TraceError
from gputap.errors import UsageError as UsageError

if TYPE_CHECKING:
    from gputap._markers import Range as _Range
    from gputap._markers import mark as mark
    from gputap._monitor import Monitor as Monitor
    from gputap._monitor import top as top
    from gputap._recording import Recording as Recording
    from gputap._recording import attach as attach
    from gputap._recording import doctor as doctor
    from gputap._recording import record as record
    from gputap._recording import recover as recover
    from gputap._recording import run as run
    from gputap._recording import standby as standby
    from gputap._recording.stream import Batch as Batch
    from gputap._recording.stream import Stream as Stream
    from gputap._recording.stream import stream as stream
    from gputap._results import *  # noqa: F403
    from gputap.api import Trace as Trace
    from gputap.capture.counters.listing import list_counters as list_counters
    from gputap.capture.options import RecordOptions as RecordOptions
    from gputap.hangs.explain import hang as hang

    range = _Range

# A program that only sets markers should not pay for importing numpy.
_HOMES = {
    "range": ("_markers", "Range"),
    "mark": ("_markers", "mark"),
    "Recording": ("_recording", "Recording"),
    "attach": ("_recording", "attach"),
    "record": ("_recording", "record"),
    "run": ("_recording", "run"),
    "standby": ("_recording", "standby"),
    "stream": ("_recording.stream", "stream"),
    "Stream": ("_recording.stream", "Stream"),
    "Batch": ("_recording.stream", "Batch"),
    "top": ("_monitor", "top"),
    "Monitor": ("_monitor", "Monitor"),
    "recover": ("_recording", "recover"),
    "doctor": ("_recording", "doctor"),
    "list_counters": ("capture.counters.listing", "list_counters"),
    "RecordOptions": ("capture.options", "RecordOptions"),
    "Trace": ("api", "Trace"),
    "hang": ("hangs.explain", "hang"),
}

# A fork during one of these imports would leave its child with a module lock that nobody releases.
_importing = threading.RLock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


def open(*inputs: str | os.PathLike[str], scheduler: str | None = None) -> "Trace":
    """Opens files, folders and globs, in any format that gputap reads. See `Trace`."""
    with _importing:
        from gputap.api import Trace

    return Trace(*inputs, scheduler=scheduler)


def get_include() -> str:
    """The folder that holds gputap.h."""
    return os.path.join(os.path.dirname(__file__), "include")  # noqa: PTH118, PTH120


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return __dir__()
        module, attribute = _HOMES.get(name, ("_results", name))
        # Only a class can be a result type; other names must not cost the import.
        if name in _HOMES or name[:1].isupper():
            with _importing:
                home = importlib.import_module(f"gputap.{module}")
            if hasattr(home, attribute):
                globals()[name] = getattr(home, attribute)
                return globals()[name]
        raise AttributeError(f"module 'gputap' has no attribute {name!r}")

    def __dir__() -> list[str]:
        defined = {*globals(), *vars(importlib.import_module("gputap._results"))}
        classes = {name for name in defined if name[0].isupper() and not name.isupper()}
        return sorted({"get_include", "open", *_HOMES, *classes})
