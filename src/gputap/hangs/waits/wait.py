"""What one thread waits for."""

from dataclasses import dataclass

from gputap.hangs.results import WaitKind


@dataclass(frozen=True)
class Wait:
    kind: WaitKind
    text: str
    """It follows "waits for", or for a GPU call "waits in"."""
    owner: int | None = None
    """The thread that holds the lock, or is being joined."""
    is_inferred: bool = False
    has_timeout: bool = False
    gpu_call: str | None = None


SLEEP = Wait("sleep", "a timer", has_timeout=True)
