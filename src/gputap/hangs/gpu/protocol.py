"""The reply of `run` to a request from `hang`."""

from typing import Literal, TypedDict

Outcome = Literal["busy", "idle", "probed", "unanswered"]
"""The program is making progress; it has no GPU runtime; the runtime was probed, or timed out."""


class Reply(TypedDict):
    outcome: Outcome
    asked_ns: int
    spool: str
    saved_in: str | None
    """The folder in which the flight recording is being saved."""
