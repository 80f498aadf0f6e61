"""What every format calls a process and a thread."""

from pathlib import PurePosixPath

from gputap.model import Process, Thread

_LONGEST_COMMAND = 60


def process_label(process: Process, with_host: bool = False) -> str:
    program, _, rest = process.command.partition(" ")
    command = f"{PurePosixPath(program).name} {rest}".strip() or "Process"
    if len(command) > _LONGEST_COMMAND:
        command = command[: _LONGEST_COMMAND - 1] + "…"
    rank = "" if process.rank is None else f"Rank {process.rank}: "
    return rank + command + (f" on {process.host}" if with_host else "")


def thread_label(process: Process, thread: Thread) -> str:
    """Without its id, which each format adds, and which is all of rocprof-sys's names."""
    if thread.name and thread.name != f"Thread {thread.system_tid}":
        return thread.name
    return "Main thread" if thread.system_tid == process.pid else "Thread"
