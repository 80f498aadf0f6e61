"""Gives the collector each process of a launched program, and counts those that it cannot get."""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path

from gputap.capture import proc
from gputap.capture.collect.collector import Collector
from gputap.capture.launch.environment import RUN_ID, seccomp_filters
from gputap.capture.launch.listener import Hello, Listener
from gputap.errors import RecordingError

logger = logging.getLogger(__name__)

_SCAN_PERIOD_S = 0.25
# Helpers such as Python's resource tracker end just after their parent.
_EXIT_GRACE_S = 2.0
_REASONS = {
    "musl": "it uses musl, and the agent needs glibc",
    "sanitizer": "it uses ThreadSanitizer or MemorySanitizer, which the agent would disturb",
    "no_memory": "it could not share memory; check its limits on memory, open files and file size",
}
_SANDBOXED = "a seccomp filter could have killed it; start `gputap run` inside the sandbox"
_NO_AGENT = "it did not load the agent: it is static or setuid, or its environment was cleared"
_UNREACHABLE = "its agent could not reach the collector from its namespaces"


class Descendants:
    def __init__(self, root: int, collector: Collector, listener: Listener) -> None:
        self._root = root
        self._collector = collector
        self._listener = listener
        self._root_stat = proc.Stat.read(root)
        self._next_scan = time.monotonic() + _SCAN_PERIOD_S
        self._images: dict[int, tuple[int, str]] = {}
        """The start time and executable of each process at the last scan."""
        self._silent: dict[int, tuple[str, str]] = {}
        """Program and likely cause, by pid. A slow loader may still bring a hello."""
        self._refused: set[int] = set()
        self._sandboxed_seen = self._sandboxed_counted = 0

    def step(self) -> None:
        for hello in self._listener.hellos():
            self._admit(hello)
        collector = self._collector
        if collector.has_stopped:
            return
        if collector.options.cpu_sampling and not (collector.taps or collector.spools):
            self._admit_if_static()
        if time.monotonic() >= self._next_scan:
            self._scan()
            self._next_scan = time.monotonic() + _SCAN_PERIOD_S

    def finish(self) -> None:
        """Once the program has ended: waits a moment for the rest, and counts who is left."""
        collector, deadline = self._collector, time.monotonic() + _EXIT_GRACE_S
        left = set() if collector.has_stopped else self._survivors()
        while left and time.monotonic() < deadline and not collector.has_stopped:
            self.step()
            self._listener.wait(collector.step())
            left = set(filter(_is_alive, left)) or self._survivors()
        self.step()
        for pid in () if collector.has_stopped else sorted(left - self._refused):
            if pid not in self._silent:
                self._count_survivor(pid)
        for pid in list(self._silent):
            self._count_silent(pid)
        if not collector.has_stopped:
            self._count_sandboxed()

    def _admit(self, hello: Hello) -> None:
        pid = hello.pid
        self._silent.pop(pid, None)
        self._refused.discard(pid)
        if hello.memory is None:
            self._refuse(pid, hello.program, _REASONS.get(hello.reason, _REASONS["no_memory"]))
            return
        try:
            self._collector.add(pid, hello.memory, is_attached=False, is_root=pid == self._root)
        except (RecordingError, OSError) as error:
            self._refuse(pid, hello.program, str(error))

    def _refuse(self, pid: int, program: str, cause: str) -> None:
        logger.info("process %d (%s) is not recorded: %s", pid, program, cause)
        self._refused.add(pid)
        collector = self._collector
        if collector.has_stopped:
            return
        if pid == self._root and pid not in collector.taps:
            tap = collector.add(pid, None, is_attached=False, is_root=True)
            tap.lose("agent_refused", f"no calls, GPU work or markers of {program}: {cause}")
        else:
            collector.lose("descendants_not_recorded", f"{program}: {cause}")

    def _admit_if_static(self) -> None:
        """It cannot load the agent, but sampling needs none."""
        # The kernel maps the vDSO last, after the program and its loader.
        maps = proc.read(self._root, "maps")
        if b"[vdso]" in maps and b"/ld-" not in maps:
            self._refuse(self._root, "the program", "it is statically linked")

    def _scan(self) -> None:
        """Finds the programs that have no working agent. One that ends between scans is missed."""
        earlier, self._images = self._images, {}
        for pid in proc.family({self._root, *earlier}):
            stat = proc.Stat.read(pid)
            if stat is None or stat.is_dead:
                continue
            if pid in earlier and earlier[pid][0] != stat.start_ns:
                continue  # The pid was reused.
            # A child that has not called exec has its parent's agent.
            executable = _executable(pid) if stat.has_called_exec else ""
            self._images[pid] = (stat.start_ns, executable)
            if executable and self._images[pid] != earlier.get(pid) and pid not in self._refused:
                self._examine(pid, stat.name)
        self._refused &= self._images.keys()
        for pid in self._silent.keys() & earlier.keys() - self._images.keys():
            self._count_silent(pid)
        self._count_sandboxed()

    def _examine(self, pid: int, program: str) -> None:
        maps = proc.read(proc.live_id(pid), "maps")
        if b"gputap-recording" in maps or not _is_alive(pid):
            return
        if b"libgputap_agent" not in maps:
            self._silent[pid] = (program, _NO_AGENT)
        elif seccomp_filters(pid) > seccomp_filters(os.getpid()):
            self._silent[pid] = (program, _SANDBOXED)
        else:
            self._silent[pid] = (program, _UNREACHABLE)

    def _count_silent(self, pid: int) -> None:
        program, cause = self._silent.pop(pid)
        if cause == _SANDBOXED:
            self._sandboxed_seen += 1
        elif pid not in self._refused:
            self._collector.lose("descendants_not_recorded", f"{program}: {cause}")

    def _count_sandboxed(self) -> None:
        # Most are both seen by a scan and counted by the listener.
        total = max(self._sandboxed_seen, self._listener.count_sandboxed())
        if total > self._sandboxed_counted:
            count, self._sandboxed_counted = total - self._sandboxed_counted, total
            self._collector.lose("descendants_not_recorded", _SANDBOXED, count)

    def _survivors(self) -> set[int]:
        """Orphans leave the family tree, so they are found by their environment."""
        found = {pid for pid, tap in self._collector.taps.items() if tap.is_alive()}
        variable = f"{RUN_ID}={self._listener.run_id}".encode()
        earliest = self._root_stat.start_ns if self._root_stat else 0
        for pid in proc.process_ids():
            # Reading the environment of an unrelated process could block on its memory lock.
            stat = proc.Stat.read(pid)
            if stat and stat.start_ns >= earliest and variable in proc.read(pid, "environ"):
                found.add(pid)
        return found

    def _count_survivor(self, pid: int) -> None:
        stat, tap = proc.Stat.read(pid), self._collector.taps.get(pid)
        if stat is None:
            return
        detail = f"{stat.name} outlived the program; make the program wait for it, or attach to it"
        if tap and tap.has_events:
            tap.lose("recording_stopped_early", detail)
        else:
            self._collector.lose("descendants_not_recorded", detail)


def _is_alive(pid: int) -> bool:
    stat = proc.Stat.read(pid)
    return stat is not None and not stat.is_dead


def _executable(pid: int) -> str:
    with suppress(FileNotFoundError, ProcessLookupError):
        try:
            return str(Path(f"/proc/{pid}/exe").readlink())
        except PermissionError:
            return "?"
    return ""
