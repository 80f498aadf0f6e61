"""Shows on standard error how far a long task has come. Silent unless inside `shown`."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

# Seconds before the first line, and between lines.
_TERMINAL_TIMES = (1.0, 0.2)
_LOG_TIMES = (5.0, 10.0)
_CLEAR_LINE = "\r\x1b[K"

_is_shown = False
_drawing = threading.Lock()


@dataclass
class Progress:
    title: str
    total: float
    done: float = 0
    stage: str = ""

    def advance(self, amount: float = 1) -> None:
        self.done += amount

    def __str__(self) -> str:
        percent = min(99, int(100 * self.done / self.total)) if self.total else 0
        return f"{self.title}: {percent}%" + (f" ({self.stage})" if self.stage else "")


@contextmanager
def shown(is_shown: bool = True) -> Iterator[None]:
    global _is_shown
    earlier, _is_shown = _is_shown, is_shown
    try:
        yield
    finally:
        _is_shown = earlier


@contextmanager
def progress(title: str, total: float) -> Iterator[Progress]:
    """Of tasks that overlap, only the first is shown. A short one shows nothing."""
    task = Progress(title, total)
    if not _is_shown or not _drawing.acquire(blocking=False):
        yield task
        return
    # A thread, so that a stage that cannot report its steps still shows that it is alive.
    finished = threading.Event()
    drawer = threading.Thread(target=_draw, args=(task, finished), daemon=True)
    try:
        drawer.start()
        yield task
    finally:
        finished.set()
        _drawing.release()
        if drawer.is_alive():
            drawer.join()


def _draw(task: Progress, finished: threading.Event) -> None:
    is_terminal, start = sys.stderr.isatty(), time.monotonic()
    delay, period = _TERMINAL_TIMES if is_terminal else _LOG_TIMES
    if finished.wait(delay):
        return
    with suppress(OSError):
        while not finished.is_set():
            line = f"gputap: {task}, {time.monotonic() - start:.0f} s"
            sys.stderr.write(_CLEAR_LINE + line if is_terminal else line + "\n")
            sys.stderr.flush()
            finished.wait(period)
        if is_terminal:
            sys.stderr.write(_CLEAR_LINE)
            sys.stderr.flush()
