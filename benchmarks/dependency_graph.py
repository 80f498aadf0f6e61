"""Times the commands that build the dependency graph.

usage: dependency_graph.py [speed] [scale]

speed  `waits` and `critical-path` against the Perfetto export, on 1.5 million events
scale  `why` on 20 million events against 2 million; needs 10 GB of temporary disk
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from read_side import GPUTAP, export, holds, measure, medians
from synthetic_trace import describe

from gputap._native.sqlite import Texts
from gputap.store.writer import DatabaseWriter, create_database

ROUNDS, LARGE_ROUNDS = 250_000, 3_340_000
_BATCH, _STEP = 25_000, 100
_CALL_NS, _KERNEL_NS = 4_000, 20_000
_STEP_NS = (_STEP + 2) * _KERNEL_NS
# Each round: the name of each call, and its stream.
_ROUND = (
    ["hipLaunchKernel", "hipEventRecord", "hipStreamWaitEvent", "hipLaunchKernel"],
    [1, 1, 2, 2],
)


def write_trace(path: Path, rounds: int) -> None:
    """A two-stream pipeline with no sync ids, so that every wait is bound from its arguments."""
    with create_database(path) as writer:
        describe(writer, pid=100)
        for first in range(0, rounds, _BATCH):
            _add_rounds(writer, np.arange(first, min(first + _BATCH, rounds)))


def _add_rounds(writer: DatabaseWriter, rounds: np.ndarray) -> None:
    number, place = np.repeat(rounds, 4), np.tile(np.arange(4), len(rounds))
    step_start, within = 10**12 + number // _STEP * _STEP_NS, number % _STEP
    start, ids = step_start + (4 * within + place) * _CALL_NS, 4 * number + place + 1
    stream = np.array(_ROUND[1])[place]
    # A step's last call waits for the stream instead of launching.
    is_sync = (within == _STEP - 1) & (place == 3)
    events = writer.add_events(len(ids), category_id=writer.string("HIP_RUNTIME_API"), stack_id=ids)
    writer.insert(
        "rocpd_region",
        tid=0,
        start=start,
        end=np.where(is_sync, step_start + _STEP_NS - 2_000, start + _CALL_NS - 1_000),
        name_id=writer.strings([*_ROUND[0], "hipStreamSynchronize"])[place + is_sync],
        event_id=events,
    )
    values = np.stack([stream, 3 + number % 16, 100 + ids % 800, 0 * ids], axis=1).ravel()
    position = np.tile(np.arange(4), len(ids))
    is_launch = np.isin(place, (0, 3))
    names = ["stream", "event", "args", "flags", "function_address"]
    writer.insert(
        "rocpd_arg",
        event_id=np.repeat(events, 4),
        position=position,
        type="void*",
        name=Texts.of(names, np.where((position == 1) & np.repeat(is_launch, 4), 4, position)),
        value=Texts.of([hex(0x7F0000000000 + 256 * n) for n in range(1000)], values),
    )
    launch = is_launch & ~is_sync
    begins = (step_start + 8_000 + (within + stream - 1) * _KERNEL_NS)[launch]
    writer.insert(
        "rocpd_kernel_dispatch",
        **{f"{kind}_size_{axis}": 1 for kind in ("grid", "workgroup") for axis in "xyz"},
        tid=0,
        agent_id=1,
        queue_id=0,
        stream_id=stream[launch],
        kernel_id=(2 * within + stream - 1)[launch],
        dispatch_id=ids[launch],
        start=begins,
        end=begins + _KERNEL_NS - 1_000,
        event_id=writer.add_events(len(begins), stack_id=ids[launch]),
    )


def _trace(folder: Path, rounds: int) -> Path:
    trace = folder / f"{rounds}.db"
    if not trace.exists():
        measure([sys.executable, __file__, "--write", trace, str(rounds)])
    return trace


def _commands(folder: Path, rounds: int, *flags: str) -> dict[str, list[str | Path]]:
    trace = _trace(folder, rounds)
    return {
        " ".join([command, *flags]): [*GPUTAP, command, trace, *flags]
        for command in ("waits", "critical-path")
    }


def speed(folder: Path) -> list[bool]:
    commands = _commands(folder, ROUNDS) | _commands(folder, ROUNDS, "--json")
    costs = medians(3, export=export(folder / f"{ROUNDS}.db", folder), **commands)
    return [
        holds(f"{n} / export, CPU", costs[n].cpu_s / costs["export"].cpu_s, 2) for n in commands
    ]


def scale(folder: Path) -> list[bool]:
    costs = medians(
        1,
        small=[*GPUTAP, "why", _trace(folder, LARGE_ROUNDS // 10)],
        large=[*GPUTAP, "why", _trace(folder, LARGE_ROUNDS)],
    )
    return [
        holds("why, ten times the events, CPU", costs["large"].cpu_s / costs["small"].cpu_s, 12),
        holds("why on 20 million events, MB", costs["large"].peak_mb, 2000),
    ]


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["--write"]:
        write_trace(Path(arguments[1]), int(arguments[2]))
        return 0
    known = {"speed": speed, "scale": scale}
    with tempfile.TemporaryDirectory() as folder:
        results = [known[name](Path(folder)) for name in arguments or ("speed", "scale")]
    return 0 if all(map(all, results)) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
