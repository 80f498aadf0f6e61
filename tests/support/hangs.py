"""The programs of tests/hang, and what `hang` says of them."""

import gputap
from support.paths import BUILT, ROOT

OPTIMISED, WITH_FRAME_POINTERS = (BUILT / "hang" / f"stuck_{level}" for level in ("O2", "O0"))
C_SOURCE, PYTHON_SOURCE = (ROOT / "tests" / "hang" / name for name in ("stuck.c", "stuck.py"))
# So that a loaded machine leaves nothing out.
TIMEOUT_S = 100


def explain(target):
    """The process, and its threads by name."""
    (process,) = gputap.hang(target.pid, timeout=TIMEOUT_S).processes
    return process, {thread.name: thread for thread in process.threads}


def place(source, comment):
    lines = enumerate(source.read_text().splitlines(), 1)
    return f"{source}:{next(number for number, line in lines if line.endswith(f' {comment}'))}"


def functions(thread):
    return [frame.function.rpartition(".")[2] for frame in thread.stack]
