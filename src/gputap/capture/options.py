"""What to record. `run`, `attach` and the Python API share these."""

from dataclasses import dataclass
from typing import Literal

from gputap.errors import UsageError

DEFAULT_FOLDER = "gputap-out"


@dataclass(frozen=True, kw_only=True)
class RecordOptions:
    """Times are in seconds and sizes in bytes."""

    api: bool = True
    kernels: bool = True
    copies: bool = True
    allocations: bool = True
    markers: bool = True
    all_calls: bool = False
    """Also the calls that only add noise."""
    sync_ids: bool = False
    """CUDA's own word on which record each wait binds to. PC sampling brings it too."""

    pc_sampling: bool = False
    pc_sampling_mode: Literal["continuous", "per-dispatch"] = "continuous"
    pc_sampling_method: Literal["host_trap", "stochastic"] | None = None
    pc_sampling_unit: Literal["instructions", "cycles", "time"] | None = None
    pc_sampling_interval: int | None = None

    cpu_sampling: float | None = None
    """Samples a second for each thread."""
    python_stacks: bool = False
    metrics: bool = False

    delay: float = 0.0
    duration: float | None = None
    capture_range: str | None = None
    max_size: int | None = None
    flight: float | None = None

    def __post_init__(self) -> None:
        if self.capture_range and self.delay:
            raise UsageError("a capture range and a delay both say when to start; give one")
        if self.capture_range and ("\n" in self.capture_range or len(self.capture_range) > 1000):
            raise UsageError("a capture range's name must be one line of under 1,000 characters")
        if self.pc_sampling_mode not in ("continuous", "per-dispatch"):
            raise UsageError("the PC sampling mode is `continuous` or `per-dispatch`")
        if self.cpu_sampling is not None and not 1 <= self.cpu_sampling <= 10_000:
            raise UsageError("the CPU sampling rate must be from 1 to 10,000 Hz")
        for name in ("duration", "max_size", "flight"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise UsageError(f"the {name.replace('_', ' ')} must be above zero")

    @property
    def start_paused(self) -> bool:
        return bool(self.delay or self.capture_range)

    def for_agent(self) -> dict[str, str]:
        """What `Host::option` answers, by field name. True is "1"; false and None are absent."""
        derived = {"start_paused": self.start_paused, "watch_children": bool(self.cpu_sampling)}
        chosen = {name: value for name, value in (vars(self) | derived).items() if value}
        return {name: "1" if value is True else str(value) for name, value in chosen.items()}
