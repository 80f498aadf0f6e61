"""What one thread waits for."""

from dataclasses import dataclass

from gputap.hangs.results import WaitKind


@dataclass(frozen=True)
class Wait:
    kind: WaitKind
    text: str
    """It follows "waits for", or for a GPU call "waits in"."""
    owner: int | None = None
    is_inferred: bool = False
    has_timeout: bool = False
