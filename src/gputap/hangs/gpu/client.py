"""Asks the `gputap run` that records a process what its GPU has still to do."""

import json
import socket
import tempfile
from pathlib import Path
from typing import Any

from gputap.capture import proc
from gputap.capture.collect.finishing import finish_spools
from gputap.capture.launch.environment import COLLECTOR
from gputap.capture.launch.listener import QUESTION
from gputap.errors import GputapError
from gputap.hangs.gpu.pending import Pending, pending_in
from gputap.spool.folder import Spool
from gputap.store.reader import read_database

_ANSWER_WAIT_S = 2.5
# What can be ingested in about a second.
_NEWEST_BYTES = 4 << 20
_NOTES = {
    "busy": "GPU work is still being issued or ending",
    "unanswered": "the GPU runtime did not answer, so the state of its work is unknown",
}


def pending_work(pid: int) -> Pending | None:
    """None if no `gputap run` records the process. It never waits for the GPU."""
    if not (collector := proc.environment(pid).get(COLLECTOR)):
        return None
    root = Path(f"/proc/{pid}/root")
    try:
        if not (answer := _ask(f"{root}{collector}", pid)):
            return None
        found = Pending(is_busy=True) if answer["outcome"] == "busy" else _read(root, answer)
    except (FileNotFoundError, ConnectionRefusedError):
        return None
    except (GputapError, OSError) as error:
        return Pending(notes=[f"its recording could not be read: {error}"])
    if note := _NOTES.get(answer["outcome"]):
        found.notes.append(note)
    if answer["saved_in"]:
        found.notes.append(f"the flight recording is being saved in {answer['saved_in']}")
    return found


def _ask(path: str, pid: int) -> Any:
    inner_pid = (proc.status(pid).get("NSpid") or str(pid)).split()[-1]
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.settimeout(_ANSWER_WAIT_S)
        connection.connect(path)
        connection.send(QUESTION + inner_pid.encode())
        return json.loads(connection.recv(1 << 16) or "null")


def _read(root: Path, answer: dict[str, Any]) -> Pending:
    with tempfile.TemporaryDirectory() as scratch:
        spool = Spool(Path(f"{root}{answer['spool']}")).copy_to(Path(scratch), _NEWEST_BYTES)
        now_ns = spool.state().time_ns
        for path in finish_spools([spool]):
            return pending_in(read_database(path)[0], answer["asked_ns"], now_ns)
    return Pending()
