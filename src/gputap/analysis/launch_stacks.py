"""Which Python code does the GPU's time belong to?"""

from collections.abc import Iterator, Sequence

from gputap.analysis.tally import Moments, Statistic, Tally, moments_by
from gputap.store.reader import ProcessTrace

NO_STACK = "(no Python stack)"


def gpu_time_by_python_line(processes: Sequence[ProcessTrace]) -> list[Statistic]:
    """Kernels and copies, by the innermost line of the program's own code that launched them."""
    return Tally.sum(map(tally_python_lines, processes)).statistics()


def tally_python_lines(process: ProcessTrace) -> Tally:
    tally = Tally()
    for stack, _, moments in gpu_time_by_stack(process):
        tally.add(str(process.stacks.python_line(stack) or NO_STACK), moments)
    return tally


def gpu_time_by_stack(process: ProcessTrace) -> Iterator[tuple[int, str, Moments]]:
    """A launch stack, the name of some work, and its durations. A pair may come again."""
    for part in process.parts():
        for every in (part.kernels, part.copies):
            work = every.take(every.is_timed)
            stacks = part.stacks.of_work(work)
            for (stack, name), moments in moments_by(work.duration, stacks, work.name):
                yield stack, part.names[name], moments
