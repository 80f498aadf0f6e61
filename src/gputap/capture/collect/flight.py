"""Chooses the ended processes that a flight recorder keeps."""

from gputap.capture import proc
from gputap.spool.folder import Spool


class EndedProcesses:
    """As `spool.window.Window` does for events: the last `seconds`, and those around the job's
    last progress, since a worker's crash may be what stalled the others."""

    def __init__(self, seconds: float) -> None:
        self._length_ns = int(seconds * 1e9)
        self._progress_ns = 0
        self._ended: dict[tuple[Spool, int], int] = {}
        self.expired_count = 0

    def add(self, spool: Spool, size: int) -> None:
        self._ended[spool, size] = proc.now()

    def saw_progress(self, time_ns: int) -> None:
        self._progress_ns = max(self._progress_ns, time_ns)

    def take_expired(self) -> list[tuple[Spool, int]]:
        """Each spool to delete, with its size."""
        oldest = proc.now() - self._length_ns
        expired = [
            entry
            for entry, end_ns in self._ended.items()
            if end_ns < oldest and abs(end_ns - self._progress_ns) > self._length_ns
        ]
        for entry in expired:
            del self._ended[entry]
        self.expired_count += len(expired)
        return expired
