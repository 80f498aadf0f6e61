"""Gives a launched program each signal that was meant for it, exactly once."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from gputap.capture import proc

_RELAYED = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1),
    *(signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU, signal.SIGPWR, signal.SIGWINCH),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}
_FROM_KERNEL = 0x80
_GROUP_DELIVERY_S = 0.005


class SignalRelay:
    """A signal to our whole process group reaches the program by itself; one to us does not.

    Nothing in a signal says which it was. So a helper process, the witness, waits in the group with
    all of them blocked: a signal that is pending there too was sent to the group.
    """

    def __init__(self) -> None:
        self.original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _RELAYED)
        self._witness = _start_witness()

    def relay(self, pid: int) -> None:
        received = []
        while info := signal.sigtimedwait(_RELAYED, 0):
            received.append(info)
        if not received:
            return
        time.sleep(_GROUP_DELIVERY_S)
        witness = self._witness
        # At the limit of processes, the old one must do.
        with suppress(OSError):
            self._witness = _start_witness()
        # Some may have come since, and the new witness knows nothing of them.
        while info := signal.sigtimedwait(_RELAYED, 0):
            received.append(info)
        pending = int(proc.status(witness.pid).get("ShdPnd") or "0", 16)
        with suppress(ProcessLookupError):
            is_in_group = os.getpgid(pid) == os.getpgrp()
            for info in received:
                is_from_terminal = info.si_code == _FROM_KERNEL and info.si_signo != signal.SIGHUP
                was_for_group = is_from_terminal or pending >> (info.si_signo - 1) & 1
                if not (was_for_group and is_in_group):
                    os.kill(pid, info.si_signo)
        if witness is not self._witness:
            _end_witness(witness)

    def close(self) -> None:
        _end_witness(self._witness)
        while signal.sigtimedwait(_RELAYED, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, self.original_mask)


def _start_witness() -> subprocess.Popen[bytes]:
    # It reads until we end. An image may have no other program than our own Python.
    command = [sys.executable, "-I", "-S", "-c", "import posix; posix.read(0, 1)"]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)


def _end_witness(witness: subprocess.Popen[bytes]) -> None:
    witness.kill()
    witness.communicate()
