"""The system call in which a thread sleeps. The numbers and registers are those of x86-64."""

import struct
from dataclasses import dataclass
from typing import Self

from gputap.capture import proc

_NAMES = {
    0: "read",
    17: "read",
    19: "read",
    45: "read",
    47: "read",
    295: "read",
    299: "read",
    1: "write",
    18: "write",
    20: "write",
    40: "write",
    44: "write",
    46: "write",
    296: "write",
    7: "poll",
    271: "poll",
    23: "select",
    270: "select",
    232: "epoll_wait",
    281: "epoll_wait",
    441: "epoll_wait",
    35: "sleep",
    230: "sleep",
    34: "pause",
    130: "pause",
    128: "sigtimedwait",
    43: "accept",
    288: "accept",
    42: "connect",
    61: "wait4",
    247: "waitid",
    2: "open",
    257: "openat",
    73: "flock",
    72: "fcntl",
    16: "ioctl",
    74: "fsync",
    75: "fsync",
    202: "futex",
    219: "restart",
    -1: "fault",
}
# The kernel resumes these after a stop exactly where they were, deadline and all.
_RESUMABLE = ("futex", "sleep", "poll", "select", "pause", "wait4", "waitid", "flock", "restart")
_USER_REGS = (
    *("r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx"),
    *("rsi", "rdi", "orig_rax", "rip", "cs", "eflags", "rsp"),
)


@dataclass(frozen=True)
class SystemCall:
    number: int
    arguments: tuple[int, ...]
    stack_pointer: int
    program_counter: int

    @classmethod
    def read(cls, pid: int, tid: int) -> Self | None:
        """None if the thread is running, or the kernel does not say."""
        words = proc.read(pid, f"task/{tid}/syscall").split()
        if len(words) < 3:
            return None
        *arguments, stack_pointer, program_counter = (int(word, 16) for word in words[1:])
        return cls(int(words[0]), tuple(arguments or [0] * 6), stack_pointer, program_counter)

    @property
    def name(self) -> str:
        """Calls that wait for the same share a name."""
        return _NAMES.get(self.number, f"number {self.number}")

    @property
    def is_resumable(self) -> bool:
        return self.name in _RESUMABLE

    @property
    def registers(self) -> dict[str, int]:
        return {"rip": self.program_counter, "rsp": self.stack_pointer}

    def integer(self, position: int) -> int:
        """An argument that is a C `int`."""
        return (self.arguments[position] + 2**31) % 2**32 - 2**31


def parse_registers(user_regs: bytes) -> dict[str, int]:
    return dict(zip(_USER_REGS, struct.unpack_from(f"{len(_USER_REGS)}Q", user_regs), strict=True))
