"""Programs to sample, and what their databases say."""

from collections import Counter
from dataclasses import dataclass

from gputap.store.reader import read_database
from support.cli import gputap
from support.database import only_database
from support.paths import BUILT, ROOT

C_TARGET = BUILT / "cpu" / "cpu_target"
PYTHON_TARGET = ROOT / "tests" / "cpu" / "target.py"
RESTRICTED = BUILT / "cpu" / "cpu_restricted"
FIRST, SECOND = (str(BUILT / "cpu" / f"lib{name}.so") for name in ("first", "second"))


@dataclass
class Sample:
    tid: int
    time: int
    weight_ns: int
    is_running: bool
    frames: list
    apart: list

    @property
    def names(self):
        return [frame.function for frame in self.frames]


def run_sampled(folder, command, lines, hertz=500):
    """Returns the database, and the program's answer to each line."""
    flags = ["-q", "-d", folder, "--cpu-sampling", hertz]
    done = gputap("run", *flags, "--", *command, input="".join(f"{line}\n" for line in lines))
    return only_database(folder), done.stdout.splitlines()[1:]


def samples(database, running=True):
    (process,) = read_database(database)
    found, frames = process.stacks.samples, process.stacks.frames
    columns = (found.thread, found.time, found.weight_ns, found.is_running)
    rows = zip(*(c.tolist() for c in (*columns, found.stack, found.native_stack)), strict=True)
    return [
        Sample(process.threads[thread].system_tid, *facts, frames(stack), frames(apart))
        for thread, *facts, stack, apart in rows
        if facts[-1] == running
    ]


def under(function, found):
    return [sample for sample in found if function in sample.names]


def split_percent(found):
    """The share of `three_quarters` in it and `one_quarter`."""
    counts = Counter(name for sample in found for name in set(sample.names))
    both = counts["three_quarters"] + counts["one_quarter"]
    assert both > 250
    return 100 * counts["three_quarters"] / both
