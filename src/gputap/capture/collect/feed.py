"""Sends what the spools gain to the consumer of a stream, without ever waiting for it."""

import threading
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Connection

import msgspec

from gputap.capture.collect.collector import Collector
from gputap.spool.folder import Spool
from gputap.spool.updates import SpoolTail, SpoolUpdate

_MOST_QUEUED_BYTES, _MOST_SENT_BYTES = 64 << 20, 8 << 20
_MOST_QUEUED_UPDATES = 1024


class Feed:
    """The consumer asks with any message, and gets a list of updates. An empty list is the end."""

    def __init__(self, collector: Collector, consumer: Connection, keeps_spools: bool) -> None:
        self._collector, self._consumer, self._keeps_spools = collector, consumer, keeps_spools
        self._tails: dict[Spool, SpoolTail] = {}
        self._checkpoints: dict[Spool, int] = {}
        self._closed: set[Spool] = set()
        self._queue: deque[SpoolUpdate] = deque()
        self._behind: dict[str, SpoolUpdate] = {}
        """For each spool, what is left of the updates whose events were dropped."""
        self._has_ended = False
        self._changed = threading.Condition()
        self._sender = threading.Thread(target=self._send, name="gputap-feed")
        self._sender.start()

    def step(self) -> None:
        """Call it just after the collector's step."""
        if self._has_ended:
            return
        collector = self._collector
        for tap in collector.taps.values():
            if tap.checkpoint_ns and tap.checkpoint_ns != self._checkpoints.get(tap.spool):
                self._checkpoints[tap.spool] = tap.checkpoint_ns
                tap.end_segment()
                self._read(tap.spool, tap.checkpoint_ns, is_last=False)
        for spool in collector.spools:
            if spool not in self._closed:
                self._closed.add(spool)
                self._read(spool, 0, is_last=True)
        live = {tap.spool for tap in collector.taps.values() if tap.checkpoint_ns}
        for spool in self._tails.keys() - live:
            del self._tails[spool]
            self._checkpoints.pop(spool, None)
        if collector.has_stopped and not collector.taps:
            self.end()

    def end(self) -> None:
        with self._changed:
            self._has_ended = True
            self._changed.notify()

    def join(self) -> None:
        """Returns once the consumer has all, or has gone."""
        self.end()
        self._sender.join()

    def _read(self, spool: Spool, complete_until_ns: int, is_last: bool) -> None:
        tail = self._tails.setdefault(spool, SpoolTail(spool, deletes=not self._keeps_spools))
        update = tail.read(complete_until_ns, is_last)
        with self._changed:
            self._queue.append(update)
            while len(self._queue) > _MOST_QUEUED_UPDATES or (
                sum(queued.size for queued in self._queue) > _MOST_QUEUED_BYTES
            ):
                oldest = self._queue.popleft()
                oldest.drop_events()
                _add(self._behind, oldest)
            self._changed.notify()

    def _send(self) -> None:
        with self._consumer, suppress(EOFError, OSError):
            while True:
                self._consumer.recv_bytes()
                updates = self._take()
                self._consumer.send_bytes(msgspec.msgpack.encode(updates))
                if not updates:
                    return

    def _take(self) -> list[SpoolUpdate]:
        """At most one for each spool."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._behind or self._has_ended)
            taken, self._behind, size = self._behind, {}, 0
            while self._queue and size < _MOST_SENT_BYTES:
                size += self._queue[0].size
                _add(taken, self._queue.popleft())
            return list(taken.values())


def _add(updates: dict[str, SpoolUpdate], update: SpoolUpdate) -> None:
    if earlier := updates.get(update.spool):
        update.prepend(earlier)
    updates[update.spool] = update
