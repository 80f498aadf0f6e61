"""An attach in a process of its own, for the Python API.

It must outlive a crash of the caller, and must not need the caller's GIL. The two exchange lines of
JSON: the request; `{}` once recording; any line, or none, to stop; and then the databases.
"""

import ctypes
import json
import os
import select
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from gputap import errors
from gputap.capture.options import RecordOptions

_PR_SET_PTRACER = 0x59616D61


class BackgroundAttach:
    def __init__(
        self, pid: int, folder: Path, name: str, options: RecordOptions, children: bool
    ) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            bufsize=0,
        )
        if options.cpu_sampling and pid == os.getpid():
            # Under Yama, a child may read its parent's Python stacks only by leave.
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(self._process.pid), 0, 0, 0)
        self._send([pid, str(folder.absolute()), name, vars(options), children])
        self._receive()

    def stop(self) -> None:
        with suppress(BrokenPipeError):
            self._send(None)

    def wait(self) -> list[Path]:
        paths = [Path(path) for path in self._receive()["databases"]]
        self._process.communicate()
        return paths

    def _send(self, message: object) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps(message).encode() + b"\n")

    def _receive(self) -> Any:
        assert self._process.stdout
        ended = {"error": "RecordingError", "text": "the collector died; run `gputap recover`"}
        message = json.loads(line) if (line := self._process.stdout.readline()) else ended
        if "error" in message:
            self._process.communicate()
            raise getattr(errors, message["error"])(message["text"])
        return message


_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"


def _serve() -> None:
    from gputap.capture.attach.attachment import Attachment
    from gputap.capture.collect.finishing import finish_spools

    def answer(message: object) -> None:
        with suppress(BrokenPipeError):
            output.write(json.dumps(message).encode() + b"\n")

    def say(text: str) -> None:
        print(f"gputap: {text}", file=sys.stderr)

    with open(0, "rb", buffering=0) as commands, open(1, "wb", buffering=0) as output:
        pid, folder, name, options, children = json.loads(commands.readline())
        try:
            attachment = Attachment(
                pid, Path(folder), name, RecordOptions(**options), children, say
            )
            attachment.start()
            try:
                answer({})
                while attachment.step() and not select.select([commands], [], [], 0)[0]:
                    pass
            finally:
                spools = attachment.finish()
            answer({"databases": [str(path) for path in finish_spools(spools)]})
        except (errors.GputapError, OSError) as error:
            kind = "AttachError" if isinstance(error, errors.AttachError) else "RecordingError"
            answer({"error": kind, "text": str(error)})
