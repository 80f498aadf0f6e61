"""What each CUDA or HIP call does, and which of its arguments are its stream and its event.

The analyses read this table, and the build turns it into the recorder's (generate_roles.py). So it
imports nothing of gputap.
"""

import enum
import re
from fnmatch import fnmatchcase
from typing import NamedTuple


class Role(enum.IntEnum):
    OTHER = 0
    LAUNCH = enum.auto()
    GRAPH_LAUNCH = enum.auto()
    ASYNC_COPY = enum.auto()
    BLOCKING_COPY = enum.auto()
    RECORD = enum.auto()
    STREAM_WAIT = enum.auto()
    EVENT_SYNC = enum.auto()
    STREAM_SYNC = enum.auto()
    DEVICE_SYNC = enum.auto()
    FREE = enum.auto()
    """Waits for the device without saying so."""
    EVENT_RESET = enum.auto()
    STREAM_CREATE = enum.auto()
    STREAM_DESTROY = enum.auto()
    SET_DEVICE = enum.auto()
    BEGIN_CAPTURE = enum.auto()
    END_CAPTURE = enum.auto()
    QUERY = enum.auto()
    """Asks whether an event or a stream is done, and does not wait."""
    GRAPH_INSTANTIATE = enum.auto()
    PROFILER_START = enum.auto()
    PROFILER_STOP = enum.auto()


class Signature(NamedTuple):
    """Each tuple lists the names that the runtimes give to that parameter."""

    role: Role
    stream: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    """A stream's flags, or a device."""
    is_memset: bool = False

    @property
    def arguments(self) -> tuple[tuple[str, ...], ...]:
        return self.stream, self.event, self.number


STREAM = ("stream", "hStream")
CREATED_STREAM = ("stream", "pStream", "phStream")
EVENT = ("event", "hEvent")
# By shell patterns of the name, less the runtime's prefix and any suffix. The first match wins.
SIGNATURES = {
    "EventRecord*": Signature(Role.RECORD, STREAM, EVENT),
    "StreamWaitEvent": Signature(Role.STREAM_WAIT, STREAM, EVENT),
    "EventSynchronize": Signature(Role.EVENT_SYNC, event=EVENT),
    "EventQuery": Signature(Role.QUERY, event=EVENT),
    "StreamQuery": Signature(Role.QUERY, STREAM),
    "StreamSynchronize": Signature(Role.STREAM_SYNC, STREAM),
    "DeviceSynchronize CtxSynchronize ThreadSynchronize": Signature(Role.DEVICE_SYNC),
    "Free FreeHost FreeArray MemFree MemFreeHost HostFree": Signature(Role.FREE),
    "EventCreate* EventDestroy": Signature(Role.EVENT_RESET, event=(*EVENT, "phEvent")),
    "StreamCreate* ExtStreamCreate*": Signature(
        Role.STREAM_CREATE, CREATED_STREAM, number=("flags", "Flags")
    ),
    "StreamDestroy": Signature(Role.STREAM_DESTROY, STREAM),
    "SetDevice": Signature(Role.SET_DEVICE, number=("device", "deviceId")),
    "StreamBeginCapture*": Signature(Role.BEGIN_CAPTURE, STREAM),
    "StreamEndCapture": Signature(Role.END_CAPTURE, STREAM),
    "GraphLaunch": Signature(Role.GRAPH_LAUNCH, STREAM),
    "GraphInstantiate* GraphUpload": Signature(Role.GRAPH_INSTANTIATE),
    "Memcpy*Async DrvMemcpy*Async": Signature(Role.ASYNC_COPY, STREAM),
    "Memcpy* DrvMemcpy*": Signature(Role.BLOCKING_COPY, STREAM),
    "Memset*": Signature(Role.LAUNCH, STREAM, is_memset=True),
    "LaunchHost*": Signature(Role.OTHER),
    # HIP's extended launches also record an event when their kernel ends.
    "Launch* *Launch*Kernel*": Signature(Role.LAUNCH, STREAM, ("stopEvent",)),
    "ProfilerStart": Signature(Role.PROFILER_START),
    "ProfilerStop": Signature(Role.PROFILER_STOP),
}
_NAME = re.compile(r"(?:cuda|cu|hip)([A-Z]\w*?)(?:_v\d+|_ptsz|_ptds|_spt)*")

HOST_SYNCS = (Role.EVENT_SYNC, Role.STREAM_SYNC, Role.DEVICE_SYNC)
LAUNCHES = (Role.LAUNCH, Role.GRAPH_LAUNCH)
COPIES = (Role.ASYNC_COPY, Role.BLOCKING_COPY)

NULL_STREAM, LEGACY_STREAM, PER_THREAD_STREAM = 0, 1, 2
"""The handles that stand for a default stream."""
NON_BLOCKING_FLAG = 1


def signature_of(call: str) -> Signature:
    if name := _NAME.fullmatch(call):
        for patterns, signature in SIGNATURES.items():
            if any(fnmatchcase(name[1], pattern) for pattern in patterns.split()):
                return signature
    return Signature(Role.OTHER)
