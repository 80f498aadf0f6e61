"""What to record. `run`, `attach` and the Python API share these."""

from dataclasses import dataclass
from typing import Literal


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
    hang_after: float | None = None

    def for_agent(self) -> dict[str, str]:
        """What `Host::option` answers, by field name. True is "1"; false and None are absent."""
        chosen = {name: value for name, value in vars(self).items() if value}
        return {name: "1" if value is True else str(value) for name, value in chosen.items()}
