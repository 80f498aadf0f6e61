"""What each CUDA or HIP call does to the order of work, and which argument plays which role."""

import enum
import re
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


class Signature(NamedTuple):
    """Each field but the first lists the names that the runtimes give to that parameter."""

    role: Role
    stream: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    """A stream's flags, or a device."""


_STREAM = ("stream", "hStream")
_EVENT = ("event", "hEvent")
# By name, less the runtime's prefix and any version suffix. The first match wins.
_SIGNATURES = {
    r"EventRecord\w*": Signature(Role.RECORD, _STREAM, _EVENT),
    r"StreamWaitEvent": Signature(Role.STREAM_WAIT, _STREAM, _EVENT),
    r"EventSynchronize": Signature(Role.EVENT_SYNC, event=_EVENT),
    r"EventQuery": Signature(Role.QUERY, event=_EVENT),
    r"StreamQuery": Signature(Role.QUERY, _STREAM),
    r"StreamSynchronize": Signature(Role.STREAM_SYNC, _STREAM),
    r"(Device|Ctx|Thread)Synchronize": Signature(Role.DEVICE_SYNC),
    r"(Mem)?Free(Host|Array)?|HostFree": Signature(Role.FREE),
    r"Event(Create\w*|Destroy)": Signature(Role.EVENT_RESET, event=(*_EVENT, "phEvent")),
    r"(Ext)?StreamCreate\w*": Signature(
        Role.STREAM_CREATE, ("stream", "pStream", "phStream"), number=("flags", "Flags")
    ),
    r"StreamDestroy": Signature(Role.STREAM_DESTROY, _STREAM),
    r"SetDevice": Signature(Role.SET_DEVICE, number=("device", "deviceId")),
    r"StreamBeginCapture\w*": Signature(Role.BEGIN_CAPTURE, _STREAM),
    r"StreamEndCapture": Signature(Role.END_CAPTURE, _STREAM),
    r"GraphLaunch": Signature(Role.GRAPH_LAUNCH, _STREAM),
    r"(Drv)?Memcpy\w*Async": Signature(Role.ASYNC_COPY, _STREAM),
    r"(Drv)?Memcpy\w*": Signature(Role.BLOCKING_COPY, _STREAM),
    # HIP's extended launches also record an event when their kernel ends.
    r"\w*Launch\w*Kernel\w*|Memset\w*": Signature(Role.LAUNCH, _STREAM, ("stopEvent",)),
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
        for pattern, signature in _SIGNATURES.items():
            if re.fullmatch(pattern, name[1]):
                return signature
    return Signature(Role.OTHER)
