"""Runs an attach until it ends or is interrupted, with a status line on a terminal."""

import signal
import sys
import threading
from contextlib import AbstractContextManager, nullcontext

from gputap.capture.attach.attachment import Attachment
from gputap.capture.collect.collector import Collector
from gputap.cli.output import say
from gputap.model import format_size
from gputap.spool.folder import Spool


def record_until_stopped(attachment: Attachment, pid: int) -> list[Spool]:
    stop = threading.Event()
    # Raising in the middle of a step could lose records, so these only ask.
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    earlier = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        attachment.start()
        try:
            say(f"recording process {pid}; Ctrl-C detaches")
            with _status_line(attachment.collector) if sys.stderr.isatty() else nullcontext():
                while attachment.step() and not stop.is_set():
                    pass
        finally:
            spools = attachment.finish()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    return spools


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
