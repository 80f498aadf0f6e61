"""Records with this process as the collector."""

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gputap._recording.request import Request
from gputap.capture.attach.attachment import Attachment
from gputap.capture.collect.collector import Collector
from gputap.capture.collect.finishing import finish_spools
from gputap.capture.launch.listener import Listener
from gputap.capture.launch.supervisor import Server, launch
from gputap.errors import RecordingError
from gputap.hangs.gpu.server import HangServer
from gputap.model import format_size
from gputap.render.text import printable
from gputap.spool.folder import Spool


@dataclass
class Collected:
    """A recording that has ended, and whose spools are not databases yet."""

    spools: list[Spool]
    returncode: int | None = None
    why_empty: str = ""

    def stop(self) -> None:
        pass

    def wait(self) -> list[Path]:
        if not self.spools and self.why_empty:
            raise RecordingError(f"nothing was recorded: {self.why_empty}")
        try:
            return finish_spools(self.spools)
        except KeyboardInterrupt:
            folder = self.spools[0].output_folder
            say(f"interrupted; `gputap recover {folder}` finishes the recording")
            raise


def say(message: str) -> None:
    if sys.stderr:
        with suppress(OSError):
            print(f"gputap: {printable(message)}", file=sys.stderr)


def collect_run(
    request: Request, server: Callable[[Collector, Listener], Server] | None = None
) -> Collected:
    folder, name = request.output()
    server = server or partial(HangServer, hang_after=request.hang_after)
    ended = launch(request.command, request.environment, folder, name, request.options, say, server)
    why_empty = ". ".join(loss.detail for loss in ended.unstored) or (
        f"{request.command[0]} did not load the agent. It may be static, setuid, or built for"
        " another architecture"
    )
    if ended.spools:
        for loss in ended.unstored:
            say(f"cannot store the loss {loss.name}: {loss.detail}")
    return Collected(ended.spools, ended.exit_code, why_empty)


def collect_attach(
    request: Request,
    on_start: Callable[[Collector], AbstractContextManager[object]],
    should_stop: Callable[[], bool],
) -> Collected:
    folder, name = request.output()
    attachment = Attachment(request.pid, folder, name, request.options, request.children, say)
    attachment.start()
    try:
        with on_start(attachment.collector):
            while attachment.step() and not should_stop():
                pass
    finally:
        spools = attachment.finish()
    details = [loss.detail for loss in attachment.collector.unstored_losses]
    return Collected(spools, why_empty=". ".join(details) or "the spool could not be written")


def collect_attach_until_signal(request: Request) -> Collected:
    def on_start(collector: Collector) -> AbstractContextManager[object]:
        say(f"recording process {request.pid}; Ctrl-C detaches")
        return _status_line(collector) if sys.stderr and sys.stderr.isatty() else nullcontext()

    stop = threading.Event()
    # An exception in the middle of a step could lose records, so these only set a flag.
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    earlier = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        return collect_attach(request, on_start, stop.is_set)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _status_line(collector: Collector) -> AbstractContextManager[object]:
    from rich.console import Console
    from rich.live import Live

    def describe() -> str:
        taps = list(collector.taps.values())
        lost = sum(count for tap in taps for _, count, _ in tap.state.losses)
        runtimes = sorted({name for tap in taps for name in tap.backends})
        return (
            f"{collector.elapsed:.1f} s, {format_size(collector.size)}, {len(taps)} process(es),"
            f" {sum(tap.thread_count for tap in taps)} threads,"
            f" {' and '.join(runtimes) or 'no GPU runtime yet'}, {lost:,} lost"
        )

    return Live(console=Console(stderr=True), get_renderable=describe, transient=True)
