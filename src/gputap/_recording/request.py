"""What a recording is asked to do, in a form that can go to another process."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from gputap.capture.collect.facts import has_placeholder
from gputap.capture.options import RecordOptions


@dataclass(frozen=True)
class Request:
    """Either a `pid` to attach to, or a `command` to run."""

    directory: str
    name: str
    options: RecordOptions
    pid: int = 0
    children: bool = False
    command: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    hang_after: float | None = None
    feed: int | None = None
    """For a stream, the descriptor of the socket to its consumer. It may have no `directory`."""

    def output(self) -> tuple[Path, str]:
        """The folder that is the same for every process, and the pattern of names in it."""
        parts = Path(self.directory).parts
        fixed = next((i for i, part in enumerate(parts) if has_placeholder(part)), len(parts))
        return Path(*parts[:fixed]), str(Path(*parts[fixed:], self.name))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        values["options"] = RecordOptions(**values["options"])
        return cls(**values)
