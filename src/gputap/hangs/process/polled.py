"""The descriptors that a thread waits for in poll, select or epoll_wait."""

import re

from gputap.capture import proc
from gputap.hangs.process.syscalls import SystemCall
from gputap.hangs.process.target import Target

_MAX_DESCRIPTORS = 1024
_WATCHED = re.compile(rb"^tfd:\s*(\d+)", re.MULTILINE)


def polled_by(target: Target, call: SystemCall) -> list[int] | None:
    """Valid only if the thread is still in the call afterwards: its list may be freed memory."""
    match call.name:
        case "epoll_wait":
            info = proc.read(target.live_id, f"fdinfo/{call.integer(0)}")
            return sorted(map(int, _WATCHED.findall(info)))
        # Only the names on its stack, which come later, tell whether a restarted call is a poll.
        case "poll" | "restart":
            count = min(call.arguments[1], _MAX_DESCRIPTORS)
            return [fd for fd in target.unpack("i4x" * count, call.arguments[0]) if fd >= 0]
        case "select":
            count = min(max(call.integer(0), 0), _MAX_DESCRIPTORS)
            sets = [target.read(address, -(-count // 8)) for address in call.arguments[1:4]]
            masks = [int.from_bytes(bits, "little") for bits in sets]
            return [fd for fd in range(count) if any(mask >> fd & 1 for mask in masks)]
    return None
