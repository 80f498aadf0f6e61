"""What `gputap.hang` returns, and `hang --json` prints."""

from dataclasses import dataclass, field
from typing import Literal

from gputap.result import Result

WaitKind = Literal[
    "gpu", "gil", "mutex", "python_lock", "thread", "condition", "pipe", "socket", "file", "child",
    "sleep", "signal", "other",
]  # fmt: skip
ThreadState = Literal["running", "spinning", "polling", "blocked", "stopped"]
Verdict = Literal["deadlocked", "stuck", "polling", "busy", "stopped", "unknown"]


@dataclass(frozen=True)
class StackFrame:
    function: str
    source: str | None
    module: str | None
    kind: str
    """`python`, `native` or `inlined`."""


@dataclass
class HungThread:
    system_tid: int
    """As the process itself sees it."""
    name: str
    state: ThreadState
    stack: list[StackFrame] = field(default_factory=list)
    """Innermost first."""
    has_native_stack: bool = False
    source: str | None = None
    """The innermost line of the program's own code."""
    waiting_for: str | None = None
    wait_kind: WaitKind | None = None
    blocked_by: int | None = None
    """The thread that has what it waits for."""
    is_inferred: bool = False
    """`blocked_by` comes from reading the program's source."""
    has_timeout: bool = False
    holds_gil: bool = False
    is_main: bool = False


@dataclass(frozen=True)
class PendingWork:
    """It is `unfinished` only if the runtime has just said so."""

    name: str
    state: Literal["unfinished", "unknown"]
    stream: int | None
    correlation_id: int | None
    age_ns: int | None
    source: str | None
    text: str


@dataclass
class HungProcess:
    pid: int
    command: list[str]
    rank: int | None
    verdict: Verdict = "unknown"
    watched_ns: int = 0
    threads: list[HungThread] = field(default_factory=list)
    cycles: list[list[int]] = field(default_factory=list)
    """In each, a thread waits for the next, and the last for the first."""
    pending: list[PendingWork] | None = None
    """None unless `gputap run` records the process."""
    notes: list[str] = field(default_factory=list)

    @property
    def main_thread(self) -> HungThread | None:
        return next((thread for thread in self.threads if thread.is_main), None)


@dataclass(frozen=True)
class ProcessGroup:
    """Processes whose main threads are in the same place."""

    pids: list[int]
    verdict: Verdict
    source: str | None
    waiting_for: str | None


@dataclass(frozen=True)
class Hang(Result, renderer="hang"):
    processes: list[HungProcess]
    groups: list[ProcessGroup]
    """Largest first."""
    odd_one_out: int | None
    """The one process that is like no other, while others are alike."""
