"""Runs programs of threads, streams and events as CUDA and HIP do. It shares nothing with gputap.

Everything that an operation depends on was issued before it, so its times are known at issue.
"""

import heapq
from dataclasses import dataclass, field

CALL_NS, LAUNCH_NS, QUEUE_NS, WAKE_NS = 3_000, 6_000, 1_200, 2_500
# What a tracer adds: to a launch, to a graph launch for each node, and between nodes.
TRACED_CALL_NS, TRACED_NODE_NS, TRACED_GAP_NS = 3_000, 1_100, 100
NULL_STREAM = "null"


@dataclass
class Call:
    id: int
    name: str
    thread: int
    start: int
    end: int
    arguments: dict = field(default_factory=dict)
    gpu: int = 0
    stream: "Stream | None" = None
    event: "Event | None" = None
    record: "Call | None" = None
    producer: "Work | None" = None
    blocked: int = 0
    is_captured: bool = False


@dataclass
class Work:
    name: str
    call: Call
    stream: "Stream"
    start: int
    end: int
    is_copy: bool = False


@dataclass
class Stream:
    id: int
    gpu: int
    handle: int
    kind: str
    last: Work | None = None
    capture: list | None = None


@dataclass
class Event:
    id: int
    handle: int
    record: Call | None = None
    last: Work | None = None
    capture: list | None = None


def latest(*works):
    return max(filter(None, works), key=lambda work: work.end, default=None)


class Simulation:
    """`threads` are lists of (operation, *arguments). `speeds` has factors by name.

    With `poll_ns`, one more thread queries an event at that period, until after the others end.
    """

    def __init__(self, threads, speeds=None, gpus=2, is_traced=False, poll_ns=None):
        self.is_traced = is_traced
        self.calls, self.work, self.ranges = [], [], []
        self.null_streams = [Stream(0, gpu, 0, "legacy") for gpu in range(gpus)]
        self.all_streams = list(self.null_streams)
        self._speeds, self._ends = speeds or {}, set()
        self._streams, self._events, self._event_count = {}, {}, 0
        self._gpus = [0] * len(threads)
        programs = [iter(operations) for operations in threads]
        due = [(1_000_000 + thread, thread) for thread in range(len(threads))]
        while due:
            self._now, self._thread = heapq.heappop(due)
            if operation := next(programs[self._thread], None):
                getattr(self, operation[0])(*operation[1:])
                heapq.heappush(due, (self._now, self._thread))
        self.length = self._length()
        if poll_ns:
            self._thread, self._gpus = len(threads), [0] * (len(threads) + 1)
            for time in range(1_000_000, 1_000_000 + self.length + poll_ns, poll_ns):
                self._now = time
                self._call("EventQuery", event=Event(0, 0x8000))

    def _length(self):
        spans = [(e.start, e.end) for e in (*self.calls, *self.work)]
        spans += [(start, end) for _, _, start, end in self.ranges]
        return max(end for _, end in spans) - min(start for start, _ in spans)

    def compute(self, name, length):
        start = self._now
        self._now += self._scaled(self._scaled(length, name), "host")
        self.ranges.append((name, self._thread, start, self._now))

    def sleep(self, length):
        self._now += length

    def spin(self, stream):
        """Watches a flag in pinned memory, which the stream's last kernel sets."""
        self._now = max(self._now, self._stream(stream).last.end + WAKE_NS)

    def poll(self, event, period):
        """Queries the event until it is done."""
        event = self._events[event]
        while self._call("EventQuery", event=event).start < event.last.end:
            self._now += period

    def set_device(self, gpu):
        self._gpus[self._thread] = gpu
        self._call("SetDevice", device=gpu)

    def create_stream(self, name, is_blocking):
        """As an allocator does, it takes the lowest free address, so that handles are reused."""
        number = len(self.all_streams) - len(self.null_streams) + 1
        kind = "blocking" if is_blocking else "non_blocking"
        handle = _free_address(0x1000, self._streams)
        self._streams[name] = stream = Stream(number, self._gpus[self._thread], handle, kind)
        self.all_streams.append(stream)
        self._call("StreamCreateWithFlags", stream, flags=int(not is_blocking))

    def destroy_stream(self, name):
        self._call("StreamDestroy", self._streams.pop(name))

    def create_event(self, name):
        if old := self._events.pop(name, None):
            self._call("EventDestroy", event=old)
        self._event_count += 1
        self._events[name] = Event(self._event_count, _free_address(0x9000, self._events))
        self._call("EventCreate", event=self._events[name])

    def launch(self, stream, name, length):
        call = self._call("LaunchKernel", stream := self._stream(stream))
        if not call.is_captured:
            self._trace(call, TRACED_CALL_NS)
            stream.last = self._run(name, call, stream, length, self._before(stream))

    def launch_graph(self, stream, layers):
        """Each layer is some (name, length) side by side, after all of the layer before."""
        call = self._call("GraphLaunch", stream := self._stream(stream))
        self._trace(call, TRACED_CALL_NS + TRACED_NODE_NS * sum(map(len, layers)))
        last, gap = self._before(stream), 0
        for layer in layers:
            last = latest(*[self._run(name, call, stream, ns, last, gap) for name, ns in layer])
            gap = TRACED_GAP_NS * self.is_traced
        stream.last = last

    def copy(self, length):
        call, stream = self._call("Memcpy"), self._stream(NULL_STREAM)
        stream.last = self._run("copy", call, stream, length, self._before(stream))
        stream.last.is_copy = True
        self._wait_for(call, stream.last)

    def record(self, event, stream):
        event, stream = self._events[event], self._stream(stream)
        call = self._call("EventRecord", stream, event)
        event.capture = stream.capture
        event.record = event.last = None
        if not call.is_captured:
            event.record = call
            event.last = stream.last = self._before(stream)

    def wait(self, stream, event):
        event, stream = self._events[event], self._stream(stream)
        if event.capture:
            stream.capture = event.capture
        call = self._call("StreamWaitEvent", stream, event, flags=0)
        if not call.is_captured:
            call.record, call.producer, before = event.record, event.last, self._before(stream)
            if event.last:
                call.blocked = max(event.last.end - max(call.end, before.end if before else 0), 0)
            stream.last = latest(before, event.last)

    def sync_event(self, event):
        call = self._call("EventSynchronize", event=(event := self._events[event]))
        call.record = event.record
        call.blocked = 0 if event.record else call.end - call.start
        self._wait_for(call, event.last)

    def sync_stream(self, stream):
        call = self._call("StreamSynchronize", stream := self._stream(stream))
        self._wait_for(call, self._before(stream) if stream.kind == "legacy" else stream.last)

    def sync_device(self):
        call = self._call("DeviceSynchronize")
        self._wait_for(call, latest(*(s.last for s in self.all_streams if s.gpu == call.gpu)))

    def begin_capture(self, stream):
        self._call("StreamBeginCapture", stream := self._stream(stream))
        stream.capture = [stream]

    def end_capture(self, stream):
        capture = (stream := self._stream(stream)).capture
        for member in (*self.all_streams, *self._events.values()):
            if member.capture is capture:
                member.capture = None
        self._call("StreamEndCapture", stream)

    def _stream(self, name):
        is_null = name == NULL_STREAM
        return self.null_streams[self._gpus[self._thread]] if is_null else self._streams[name]

    def _before(self, stream):
        """The last to end of the work that a new operation on the stream has to follow."""
        other = {"legacy": "blocking", "blocking": "legacy"}.get(stream.kind)
        others = (s.last for s in self.all_streams if (s.gpu, s.kind) == (stream.gpu, other))
        return latest(stream.last, *others)

    def _call(self, name, stream=None, event=None, **arguments):
        start = self._now
        self._now += self._scaled(self._scaled(CALL_NS, name), "host")
        call = Call(len(self.calls) + 1, name, self._thread, start, self._now, arguments)
        call.gpu, call.stream, call.event = self._gpus[self._thread], stream, event
        call.is_captured = bool(stream and stream.capture)
        self.calls.append(call)
        return call

    def _trace(self, call, cost):
        self._now = call.end = call.end + cost * self.is_traced

    def _run(self, name, call, stream, length, after, gap=0):
        start = max(call.end + LAUNCH_NS, after.end + QUEUE_NS + gap if after else 0)
        end = start + self._scaled(length, name)
        # Equal ends would leave it open which piece of work was the last.
        while end in self._ends:
            end += 1
        self._ends.add(end)
        self.work.append(Work(name, call, stream, start, end))
        return self.work[-1]

    def _wait_for(self, call, work):
        call.producer = work
        if work:
            self._now = call.end = max(call.end, work.end + WAKE_NS)
            call.blocked = max(work.end - call.start, 0)

    def _scaled(self, length, name):
        return round(length / self._speeds.get(name, 1))


def _free_address(base, objects):
    taken = {item.handle for item in objects.values()}
    return next(address for address in range(base, base + 0x1000, 16) if address not in taken)
