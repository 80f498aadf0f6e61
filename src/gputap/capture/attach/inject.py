"""Loads the agent into a process that was not prepared (native/inject)."""

import logging
import subprocess
from pathlib import Path

from gputap import _native
from gputap.capture.attach.refusals import STANDBY_REMEDY, is_go_program, why_ptrace_failed
from gputap.errors import AttachError
from gputap.model import decode_text

logger = logging.getLogger(__name__)

_GRACE_S = 15
# Only a thread that C code started can do, and such a thread is usually idle and found at once.
_GO_TIMEOUT_S = 1.0
_REFUSALS = {
    "exited": "it ended during the attach",
    "stopped": "it was stopped during the attach; continue it and try again",
    "busy": "another gputap is attaching to it",
    "no_safe_point": "no thread reached a point where it is safe to interrupt ({}); try again, or "
    + STANDBY_REMEDY,
    "go": "it is a Go program, and gputap cannot safely interrupt the threads of Go's runtime; "
    + STANDBY_REMEDY,
    "no_libc": "it has not loaded {}; " + STANDBY_REMEDY,
    "no_room": "its libraries leave no room for the loading code; " + STANDBY_REMEDY,
    "seccomp": "its seccomp filter {}; " + STANDBY_REMEDY,
    "no_thread": "it could not start a thread; raise its limit of threads or memory",
    "load_failed": "it could not load the agent: {}",
    "load_pending": "its dynamic loader is held by another thread; the agent loads when that ends,"
    " so try again then",
}


def inject(pid: int, agent: Path, seconds: float) -> None:
    if is_go := is_go_program(pid):
        seconds = min(seconds, _GO_TIMEOUT_S)
    # In a session of its own, so that no signal for us can stop it in the middle of its work.
    helper = subprocess.Popen(
        [_native.built_file("gputap-inject"), str(pid), agent, str(int(seconds * 1000))],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        answer = decode_text(helper.communicate(timeout=seconds + _GRACE_S)[0])
    except subprocess.TimeoutExpired:
        raise AttachError(
            f"process {pid} does not respond; it may be stuck in the kernel"
        ) from None
    code, _, detail = answer.strip().partition("\t")
    logger.info("the injector answered %s %s", code, detail)
    if is_go and code == "no_safe_point":
        code = "go"
    if code == "denied":
        raise AttachError(why_ptrace_failed(pid))
    if code != "loaded":
        unforeseen = f"the injector failed with status {helper.returncode} {{}}"
        reason = _REFUSALS.get(code, unforeseen).format(detail)
        raise AttachError(f"cannot attach to process {pid}: {reason}")
