"""Records with a child process as the collector.

It outlives a crash of the caller, and needs neither the caller's GIL nor its signals. The two
exchange lines of JSON: the request; an answer once an attach has begun or a run has ended; any
line, or none, to stop an attach; and then the databases. A stream's run is treated as an attach.
"""

import ctypes
import json
import os
import select
import socket
import subprocess
import sys
import threading
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from gputap import errors
from gputap._recording.request import Request

_PR_SET_PTRACER = 0x59616D61
_BOOTSTRAP = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _serve; _serve(sys.argv[1])"
)
_ERRORS = (errors.UsageError, errors.AttachError, errors.RecordingError)


class _Connection:
    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        self._lines = end.makefile("rb", buffering=0)

    def send(self, message: object) -> None:
        with suppress(ConnectionError):
            self._socket.sendall(json.dumps(message).encode() + b"\n", socket.MSG_NOSIGNAL)

    def receive(self) -> Any:
        """None once the other end has closed."""
        with suppress(ConnectionError):
            return json.loads(self._lines.readline() or "null")
        return None

    def is_readable(self) -> bool:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(0))

    def close(self) -> None:
        self._lines.close()
        self._socket.close()


class Background:
    def __init__(self, request: Request) -> None:
        ours, theirs = socket.socketpair()
        ours.setblocking(True)
        self._connection = _Connection(ours)
        # A program that we run shares the caller's terminal and streams. An attach needs neither.
        is_attach = not request.command
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL if is_attach else None,
                stdout=subprocess.DEVNULL if is_attach else None,
                pass_fds=[theirs.fileno(), *filter(None, [request.feed])],
                start_new_session=is_attach,
            )
        if request.options.cpu_sampling and request.pid == os.getpid():
            # Under Yama, a child needs permission to read its parent's Python stacks.
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(self._process.pid), 0, 0, 0)
        self._connection.send(request.to_json())
        self.returncode: int | None = self._receive()["returncode"]

    def stop(self) -> None:
        self._connection.send(None)

    def wait(self) -> list[Path]:
        message = self._receive()
        self.returncode = message.get("returncode", self.returncode)
        self._close()
        return [Path(path) for path in message["databases"]]

    def abandon(self) -> None:
        """The collector finishes by itself."""
        self._connection.close()
        threading.Thread(target=self._process.wait, name="gputap-reaper", daemon=True).start()

    def _receive(self) -> Any:
        died = {"error": "RecordingError", "text": "the collector died; run `gputap recover`"}
        message = self._connection.receive() or died
        if "error" in message:
            self._close()
            raise getattr(errors, message["error"])(message["text"])
        return message

    def _close(self) -> None:
        self._connection.close()
        self._process.wait()


def _serve(descriptor: str) -> None:
    from gputap._recording.foreground import collect_attach, collect_run

    end = socket.socket(fileno=int(descriptor))
    end.set_inheritable(False)
    end.setblocking(True)
    caller = _Connection(end)

    def on_start(_: object) -> nullcontext[None]:
        caller.send({"returncode": None})
        return nullcontext()

    try:
        request = Request.from_json(caller.receive())
        if request.feed is not None:
            from gputap._recording.streaming import collect_and_feed

            return collect_and_feed(request, caller.send, caller.is_readable)
        if request.command:
            collected = collect_run(request)
            caller.send({"returncode": collected.returncode})
        else:
            collected = collect_attach(request, on_start, caller.is_readable)
        caller.send({"databases": [str(path) for path in collected.wait()]})
    except (errors.GputapError, OSError) as error:
        kind = next((kind for kind in _ERRORS if isinstance(error, kind)), errors.RecordingError)
        caller.send({"error": kind.__name__, "text": str(error)})
    finally:
        caller.close()
