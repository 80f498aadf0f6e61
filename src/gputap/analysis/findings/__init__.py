"""The few things in a job that are worth acting on. Each module finds one family of them."""

from dataclasses import dataclass, field
from enum import StrEnum

WORTHWHILE_SHARE = 0.05


class Kind(StrEnum):
    INPUT = "input"
    SYNCHRONIZATION = "synchronization"
    LAUNCH_BOUND = "launch_bound"
    HOST = "host"
    COPIES = "copies"
    OTHER_GPU = "other_gpu"
    UNEXPLAINED = "unexplained"
    SLOW_KERNEL = "slow_kernel"
    EXPOSED_COMMUNICATION = "exposed_communication"
    STRAGGLER = "straggler"
    STARTUP = "startup"
    TEARDOWN = "teardown"


CPU_KINDS = (Kind.INPUT, Kind.SYNCHRONIZATION, Kind.LAUNCH_BOUND, Kind.HOST)


@dataclass(frozen=True)
class Finding:
    """Programs match on `kind`; the texts are for people.

    `gain_ns` is the saving over the trace if the advice is taken, or None if that is unknown. The
    times, `pid` and `rank` are those of the process where it costs most; `ranks` all have it.
    """

    title: str
    cost_ns: int
    where: str
    advice: str
    pid: int
    kind: str = Kind.HOST
    rank: int | None = None
    gain_ns: int | None = None
    ranks: list[int] = field(default_factory=list)
