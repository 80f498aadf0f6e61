"""What `doctor` returns."""

from dataclasses import dataclass, field

from gputap.model import Check
from gputap.result import Result


@dataclass
class Trial:
    """One recording of the self-test's program."""

    runtime: str
    way: str
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """The notes stored in the recording."""

    @property
    def passed(self) -> bool:
        return all(check.ok for check in self.checks)


@dataclass(frozen=True)
class Diagnosis(Result, renderer="doctor"):
    """What works on this machine."""

    version: str
    system: str
    checks: list[Check]
    """Only a failed check has a remedy."""
    self_test: list[Trial] | None = None
    """None if it was not asked for, and empty if there is no GPU."""
    passed: bool | None = None
    """Whether the self-test found a GPU, and every trial passed."""
