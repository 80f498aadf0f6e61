"""What Python calls a process's threads, read from outside."""

from contextlib import suppress

from gputap._native.pystack import PythonProcess, UnreadablePythonError
from gputap.capture import proc

_LONGEST_PAUSE_NS = 30 * 10**9


class PythonNames:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._python: PythonProcess | None = None
        self._start_ns = self._next_search_ns = proc.now()

    def read(self) -> dict[int, str]:
        """By the thread ids that the process itself sees. Empty if it is not Python."""
        # Ever more rarely, since a program may load Python late but most never do.
        if self._python is None and (time := proc.now()) >= self._next_search_ns:
            self._next_search_ns = time + min(time - self._start_ns, _LONGEST_PAUSE_NS)
            with suppress(UnreadablePythonError):
                self._python = PythonProcess.find(self._pid)
        if self._python is None:
            return {}
        names = self._python.thread_names()
        return {t.tid: names[t.pthread] for t in self._python.threads() if t.pthread in names}
