"""What `top` shows. Each update is one line of `top --json`."""

from dataclasses import dataclass, field
from typing import Literal

from gputap.analysis.findings import Finding
from gputap.analysis.memory import GpuMemory
from gputap.result import Result


@dataclass(frozen=True)
class GpuProcess:
    pid: int
    command: str
    memory_bytes: int | None


@dataclass(frozen=True)
class GpuStatus:
    gpu: int
    name: str
    use_percent: float | None
    memory_bytes: int | None
    power_watts: float | None
    temperature: float | None
    throttled_by: list[str]
    processes: list[GpuProcess]


@dataclass(frozen=True)
class MachineUpdate(Result, renderer="top_gpus"):
    time: float
    """Unix time, in seconds."""
    gpus: list[GpuStatus]


@dataclass(frozen=True)
class Share:
    """`percent` is of the GPU's work in the window."""

    name: str
    calls: int
    total_ns: int
    percent: float


@dataclass(frozen=True)
class ProcessUpdate(Result, renderer="top_process"):
    """One recorded window. `step_ns` is the mean without the tracer, and `length_ns` was judged.

    `slowdown_percent` is the estimated cost of all windows so far, over the time until the next.
    """

    time: float
    pid: int
    windows: int
    slowdown_percent: float
    budget_percent: float
    next_window_s: float | None
    stopped: Literal["limit", "tracer_stays"] | None
    """Why this is the last window."""
    length_ns: int = 0
    step_ns: int | None = None
    step_history_ns: list[int] = field(default_factory=list)
    bound: str | None = None
    busy_percent: float | None = None
    idle_percents: dict[str, float] = field(default_factory=dict)
    kernels: list[Share] = field(default_factory=list)
    operators: list[Share] = field(default_factory=list)
    lines: list[Share] = field(default_factory=list)
    memory: list[GpuMemory] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    untraced_length_ns: int = 0
