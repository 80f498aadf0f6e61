"""Failures that reach the user as one message: what failed, what was seen, and what to do."""


class GputapError(Exception):
    """Base of every failure that gputap foresees. The command line exits with status 1."""


class UsageError(GputapError):
    """The options make no sense together. The command line exits with status 2."""


class TraceError(GputapError):
    """An input is missing, damaged or of an unknown kind, or an output cannot be written."""


class RecordingError(GputapError):
    """A recording could not be started or finished."""


class LossError(RecordingError):
    """A strict recording lost something. Its databases were written all the same."""


class CannotStartError(RecordingError):
    """The program to record did not start."""

    def __init__(self, program: str, cause: OSError) -> None:
        super().__init__(f"cannot start {program}: {cause.strerror}")


class AttachError(RecordingError):
    """A running process could not be reached safely. It was left as it was."""


class GputapWarning(UserWarning):
    """Something was left out, or looks wrong, and the work went on. The command line prints it."""
