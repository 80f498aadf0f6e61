"""The socket on which the agents of a launched program hand over their shared memory."""

import os
import select
import shutil
import socket
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

_LONGEST_FOLDER = 70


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
                _, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
            except BlockingIOError:
                continue
            self._waiting.remove(connection)
            with connection:
                credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            pid, user, _ = struct.unpack("iII", credentials)
            try:
                if user in (0, os.geteuid()) or os.geteuid() == 0:
                    yield pid, descriptors[0] if descriptors else None
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)

    def close(self) -> None:
        for connection in (self._socket, *self._waiting):
            connection.close()
        shutil.rmtree(self.path.parent, ignore_errors=True)
