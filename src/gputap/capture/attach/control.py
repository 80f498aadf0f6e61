"""Asks the idle `gputap-agent` thread of a process for a recording. This needs no ptrace."""

import fcntl
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from gputap import _native
from gputap._native.channel import Answer, agent_version, ask_for_recording
from gputap.capture import proc
from gputap.capture.attach.refusals import under_run
from gputap.errors import AttachError

AGENT_THREAD = "gputap-agent"
_ANSWER_WAIT_S = 6


class Control:
    """Holds the process's lock until it is closed."""

    def __init__(self, pid: int, descriptors: Path, fd: int) -> None:
        self._pid = pid
        self._descriptors = descriptors
        self._fd = fd

    @classmethod
    def find(cls, pid: int) -> Self | None:
        for tid in proc.threads_named(pid, AGENT_THREAD):
            descriptors = Path(f"/proc/{pid}/task/{tid}/fd")
            with suppress(FileNotFoundError):
                for link in descriptors.iterdir():
                    with suppress(FileNotFoundError):
                        if "memfd:gputap-control" in str(link.readlink()):
                            return cls(pid, descriptors, os.open(link, os.O_RDWR))
        return None

    def start_recording(self, options: Mapping[str, str]) -> int:
        """Returns a descriptor of the recording's memory."""
        pid = self._pid
        if (version := agent_version(self._fd)) != _native.version():
            raise AttachError(
                f"process {pid} has the agent of gputap {version}, and this is {_native.version()};"
                " attach with that version"
            )
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            answer, region = ask_for_recording(self._fd, options, _ANSWER_WAIT_S)
            if answer == Answer.STARTED:
                return os.open(self._descriptors / str(region), os.O_RDWR)
        except BlockingIOError:
            raise AttachError(
                f"process {pid} is already being recorded, by another attach"
            ) from None
        except OSError as error:
            raise AttachError(
                f"the agent in process {pid} did not answer: {error.strerror}"
            ) from None
        raise AttachError(
            {
                Answer.UNDER_RUN: under_run(pid),
                Answer.WORKER_IS_STUCK: f"an earlier recording of process {pid} has not ended: the"
                " GPU runtime holds it until running work ends. Try again then",
                Answer.NO_MEMORY: f"process {pid} could make no shared memory; check its limits on"
                " memory, open files and file size",
            }[answer]
        )

    def close(self) -> None:
        os.close(self._fd)
