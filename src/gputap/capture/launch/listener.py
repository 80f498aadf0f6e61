"""The sockets on which a launched program's agents pass their memory, and `hang` asks."""

import fcntl
import os
import secrets
import select
import shutil
import socket
import struct
import tempfile
import termios
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gputap.model import decode_text

_LONGEST_FOLDER = 70
_MOST_WAITING = 64
_COUNTER_BYTES = 4096
QUESTION = b"?"
"""Then a process id."""


@dataclass(frozen=True)
class Hello:
    """What the agent sends from each new process image (native/agent/launch.cpp)."""

    pid: int
    program: str
    memory: int | None
    """A descriptor, valid until the next hello."""
    reason: str
    """Why there is no memory."""


class Listener:
    def __init__(self) -> None:
        # A socket's path has room for about 100 bytes.
        parent = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER else "/tmp"
        self.path = Path(tempfile.mkdtemp(prefix="gputap-", dir=parent), "collector")
        self.run_id = secrets.token_hex(16)
        """Proves that a process descends from ours, since any user can reach an abstract socket."""
        self._sockets = [_listen(str(self.path)), _listen(f"\0{self.path}")]
        self._waiting: list[socket.socket] = []
        self.questions: list[tuple[int, socket.socket]] = []
        """The process that each is about, and where to answer. Whoever takes one closes it."""
        counter = self.path.with_suffix(".seccomp")
        os.mkfifo(counter)
        self._counter = os.open(counter, os.O_RDWR | os.O_NONBLOCK)
        self._counter_filled = 0

    def wait(self, seconds: float) -> None:
        poll = select.poll()
        for connection in (*self._sockets, *self._waiting):
            poll.register(connection, select.POLLIN)
        poll.poll(seconds * 1000)

    def count_sandboxed(self) -> int:
        """The agents that found a seccomp filter. Each reads a byte, since a socket could kill it.

        Call it before the program starts, and then now and again, to refill the FIFO.
        """
        (left,) = struct.unpack("i", fcntl.ioctl(self._counter, termios.FIONREAD, bytes(4)))
        taken = self._counter_filled - int(left)
        with suppress(BlockingIOError):
            self._counter_filled += os.write(self._counter, bytes(_COUNTER_BYTES - left))
        return taken

    def hellos(self) -> Iterator[Hello]:
        """All that have come."""
        is_backlogged = True
        while is_backlogged:
            is_backlogged = self._accept()
            for connection in list(self._waiting):
                yield from self._receive(connection)
            # Peers that connect and say nothing must not keep the others out.
            if len(self._waiting) >= _MOST_WAITING:
                self._waiting.pop(0).close()

    def close(self) -> None:
        for connection in (*self._sockets, *self._waiting):
            connection.close()
        if self._sockets:
            os.close(self._counter)
        self._sockets, self._waiting = [], []
        shutil.rmtree(self.path.parent, ignore_errors=True)

    def _accept(self) -> bool:
        """Returns whether more may be queued."""
        for listening in self._sockets:
            with suppress(BlockingIOError):
                while len(self._waiting) < _MOST_WAITING:
                    self._waiting.append(listening.accept()[0])
                    self._waiting[-1].setblocking(False)
        return len(self._waiting) >= _MOST_WAITING

    def _receive(self, connection: socket.socket) -> Iterator[Hello]:
        try:
            message, descriptors, _, _ = socket.recv_fds(connection, 256, 1)
        except BlockingIOError:
            return
        self._waiting.remove(connection)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, user, _ = struct.unpack("iII", credentials)
        if message.startswith(QUESTION) and user in (0, os.geteuid()) and message[1:].isdigit():
            self.questions.append((int(message[1:]), connection))
        else:
            connection.close()
        try:
            run_id, _, rest = decode_text(message).partition("\n")
            reason, _, program = rest.partition("\n")
            if run_id == self.run_id:
                yield Hello(pid, program, descriptors[0] if descriptors else None, reason)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)


def _listen(address: str) -> socket.socket:
    listening = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listening.bind(address)
    listening.listen(4096)
    listening.setblocking(False)
    return listening
