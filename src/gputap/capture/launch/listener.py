"""The socket on which a launched program's agents hand over their memory, and `hang` asks."""

import os
import select
import shutil
import socket
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

_LONGEST_FOLDER = 70
QUESTION = b"?"
"""Then a process id."""


class Listener:
    def __init__(self) -> None:
        # A socket's path has room for about 100 bytes.
        parent = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER else "/tmp"
        self.path = Path(tempfile.mkdtemp(prefix="gputap-", dir=parent), "collector")
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.bind(str(self.path))
        self._socket.listen(4096)
        self._socket.setblocking(False)
        self._waiting: list[socket.socket] = []
        self.questions: list[tuple[int, socket.socket]] = []
        """The process that each is about, and where to answer. Whoever takes one closes it."""

    def wait(self, seconds: float) -> None:
        poll = select.poll()
        for connection in (self._socket, *self._waiting) if self._socket.fileno() >= 0 else ():
            poll.register(connection, select.POLLIN)
        poll.poll(seconds * 1000)

    def arrivals(self) -> Iterator[tuple[int, int | None]]:
        """Each new process image, with a descriptor or, if it could make no memory, None."""
        try:
            while len(self._waiting) < 256:
                self._waiting.append(self._socket.accept()[0])
                self._waiting[-1].setblocking(False)
        except BlockingIOError:
            pass
        for connection in list(self._waiting):
            try:
                message, descriptors, _, _ = socket.recv_fds(connection, 32, 1)
            except BlockingIOError:
                continue
            self._waiting.remove(connection)
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            pid, user, _ = struct.unpack("iII", credentials)
            is_question = message.startswith(QUESTION)
            if is_question and user in (0, os.geteuid()) and message[1:].isdigit():
                self.questions.append((int(message[1:]), connection))
            else:
                connection.close()
            try:
                if not is_question and (user in (0, os.geteuid()) or os.geteuid() == 0):
                    yield pid, descriptors[0] if descriptors else None
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)

    def close(self) -> None:
        for connection in (self._socket, *self._waiting):
            connection.close()
        shutil.rmtree(self.path.parent, ignore_errors=True)
