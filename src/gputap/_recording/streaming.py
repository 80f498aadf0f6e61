"""The collector's side of `gputap.stream`."""

import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from multiprocessing.connection import Connection

from gputap._recording.foreground import collect_attach, collect_run
from gputap._recording.request import Request
from gputap.capture.collect.collector import Collector
from gputap.capture.collect.feed import Feed
from gputap.capture.launch.listener import Listener
from gputap.hangs.gpu.server import HangServer


def collect_and_feed(
    request: Request, answer: Callable[[object], None], is_asked_to_stop: Callable[[], bool]
) -> None:
    assert request.feed is not None
    os.set_inheritable(request.feed, False)
    consumer, keeps = Connection(request.feed), bool(request.directory)
    streamer = _Streamer(consumer, keeps, answer, is_asked_to_stop)
    with ExitStack() as stack:
        stack.callback(streamer.join)
        if not keeps:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gputap-stream-"))
            request = replace(request, directory=folder)
        if request.command:
            collected = collect_run(request, streamer.serve)
        else:
            collected = collect_attach(request, streamer.start, streamer.step_attach)
        streamer.finish()
        databases = collected.wait() if keeps or not collected.spools else []
        answer({"returncode": collected.returncode, "databases": list(map(str, databases))})


class _Streamer:
    """Runs the feed within the loop of a run or an attach."""

    def __init__(
        self,
        consumer: Connection,
        keeps_spools: bool,
        answer: Callable[[object], None],
        is_asked_to_stop: Callable[[], bool],
    ) -> None:
        self._consumer, self._keeps_spools = consumer, keeps_spools
        self._answer, self._is_asked_to_stop = answer, is_asked_to_stop
        self._feed: Feed | None = None

    def start(self, collector: Collector) -> nullcontext[None]:
        self._collector = collector
        self._feed = Feed(collector, self._consumer, self._keeps_spools)
        self._answer({"returncode": None})
        return nullcontext()

    def step_attach(self) -> bool:
        """Returns whether to stop."""
        assert self._feed
        self._feed.step()
        return self._is_asked_to_stop()

    def serve(self, collector: Collector, listener: Listener) -> "_Streamer":
        self._hangs = HangServer(collector, listener, hang_after=None)
        self.start(collector)
        return self

    def step(self) -> None:
        if self.step_attach() and not self._collector.has_stopped:
            self._collector.stop()
        self._hangs.step()

    def close(self) -> None:
        self._hangs.close()

    def finish(self) -> None:
        assert self._feed
        self._feed.step()
        self._feed.end()

    def join(self) -> None:
        if self._feed:
            self._feed.join()
