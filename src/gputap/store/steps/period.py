"""Finds the period of a sequence of kernels.

An anchor is a kernel, or a short run of kernels, that comes once in each period. Programs nest
their loops (layers, micro-batches, steps, evaluations), so several periods are found, and the step
is chosen among them. docs/steps.md has the rules.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.store.steps.launches import Launches

OPTIMIZER, GRAPH_LAUNCHES, REPETITION = "optimizer", "graph_launches", "repetition"
TOLERANCE = 0.3
"""The share of its kernels in which an iteration may differ from the typical one."""

_OPTIMIZER_KERNEL = re.compile(
    r"(?i:optimi[sz]er|(?<!h)adam|sgd|adagrad|adafactor|rmsprop|addcdiv|lamb_?stage"
    r"|(weight|param)s?_?update|update_?(weight|param)|apply_?grad)"
    r"|multi_tensor_apply(?!.*(Copy|Norm|Zero))"
)
_POINTWISE_KERNEL = re.compile("elementwise|multi_tensor_apply")
_MANY, _FEW_KERNELS, _LEAST_KERNELS = 16, 4, 8
# The fewer iterations there are, the more alike they must be to rule out chance.
_LEAST_ALIKE = ((0.0, 2), (0.02, 3), (0.05, 5), (TOLERANCE, _MANY))
_ALIKE_SHARE, _LEAST_COVERAGE, _LEAST_GPU_TIME = 0.6, 0.25, 0.2
_TRIED_PER_COUNT, _COMPARED_ITERATIONS, _FEW_ITERATIONS = 24, 64, 4
_SHORT_ANCHOR, _LONGEST_ANCHOR = 4, 4096
# An outer loop of fewer rounds than this is part of the step, not something done now and then.
_LEAST_ROUNDS = 5
_MOST_LAYERS, _LONGEST_LAYER, _MOST_SET_UP_KERNELS = 200, 100, 3
_MAIN_COVERAGE = 0.9
_LEAST_PAUSE_NS, _PAUSE_RATIO = 100_000, 10
_HASH_FACTOR = np.int64(0x1E3779B97F4A7C15)


@dataclass(frozen=True)
class Period:
    """A step begins `offset` kernels after each place where `hashes(width)` is `anchor`."""

    anchor: int
    width: int
    offset: int
    kernels: Ints
    """The names of a typical step's kernels."""
    evidence: str

    @property
    def length(self) -> int:
        return len(self.kernels)

    def matches(self, launches: Launches) -> bool:
        """Whether these are the kernels of one step."""
        if len(launches) != self.length:
            return False
        return bool(np.mean(launches.name != self.kernels) <= TOLERANCE)


@dataclass(frozen=True)
class _Loop:
    anchor: int
    width: int
    places: Ints
    """Where the anchor occurs."""
    length: int
    typical: Ints
    """How often a typical iteration runs each kernel."""
    regularity: float
    """The share of iterations that are like the typical one."""
    coverage: float
    """The share of all kernels that lie in those."""

    @property
    def strays(self) -> int:
        """Iterations that are cut short, since start-up or an evaluation runs the anchor too."""
        lengths = np.diff(self.places)
        return int(np.sum(lengths < (1 - TOLERANCE) * self.length))

    def is_as_good_as(self, other: "_Loop") -> bool:
        is_as_regular = self.strays <= other.strays and self.regularity >= other.regularity
        return is_as_regular and abs(len(self.places) - len(other.places)) <= 1


def hashes(launches: Launches, width: int) -> Ints:
    """Of the `width` kernels from each one on. `width` is a power of two."""
    found, span = launches.name * 2 + launches.opens_graph, 1
    while span < width:
        found = _widened(found, span)
        span *= 2
    return found


def _widened(found: Ints, span: int) -> Ints:
    return (found[:-span] ^ (found[:-span] >> 29)) * _HASH_FACTOR + found[span:] + span


def find_period(launches: Launches, names: Sequence[str]) -> Period | None:
    """Of the kernels of one GPU."""
    return _Search(launches, names).period() if len(launches) > 2 else None


class _Search:
    def __init__(self, launches: Launches, names: Sequence[str]) -> None:
        self._launches = launches
        codes, self._kernel = np.unique(launches.name, return_inverse=True)
        self._is_optimizer, self._is_pointwise = (
            np.array([bool(pattern.search(names[code])) for code in codes.tolist()])
            for pattern in (_OPTIMIZER_KERNEL, _POINTWISE_KERNEL)
        )
        self._idle, self._follows_wait = launches.idle_before, launches.follows_wait
        self._opens_graph = launches.opens_graph

    def period(self) -> Period | None:
        loops = self._loops()
        if training := [loop for loop in loops if self._has_optimizer(loop)]:
            return self._aligned(_innermost(training, training, rounds=2), OPTIMIZER)
        if not loops:
            return None
        main = max(loops, key=lambda loop: loop.coverage)
        loops = [loop for loop in loops if _overlap(loop, main)]
        loop = _innermost(loops, list(filter(self._has_wait, loops)), _LEAST_ROUNDS)
        if self._is_inside_one_step(loop):
            return None
        has_graph = self._in_most_iterations(loop, self._opens_graph)
        return self._aligned(loop, GRAPH_LAUNCHES if has_graph else REPETITION)

    def _loops(self) -> list[_Loop]:
        """The most regular loop of each length, shortest first."""
        found: list[_Loop] = []
        symbols, width = hashes(self._launches, 1), 1
        while width <= (_SHORT_ANCHOR if found else _LONGEST_ANCHOR):
            if not (candidates := _candidates(symbols)):
                break
            for group in candidates:
                found += self._loops_anchored_in(symbols, width, group)
            symbols, width = _widened(symbols, width), width * 2
        kept: list[_Loop] = []
        for loop in sorted(found, key=lambda loop: (loop.strays, -loop.regularity, loop.width)):
            if not any(_is_near(loop.length, other.length) for other in kept):
                kept.append(loop)
        return sorted(kept, key=lambda loop: loop.length)

    def _loops_anchored_in(self, symbols: Ints, width: int, group: list[Ints]) -> Iterator[_Loop]:
        for places in group:
            if loop := self._loop(int(symbols[places[0]]), width, places):
                yield loop
                if loop.regularity == 1:
                    return

    def _loop(self, anchor: int, width: int, places: Ints) -> _Loop | None:
        lengths = np.diff(places)
        length = int(np.sort(lengths)[len(lengths) // 2])
        is_near = np.abs(lengths - length) <= TOLERANCE * length
        coverage = lengths[is_near].sum() / len(self._kernel)
        least = _LEAST_COVERAGE if is_near.sum() > _FEW_ITERATIONS else 2 * _LEAST_COVERAGE
        if is_near.mean() < _ALIKE_SHARE or coverage < least:
            return None
        launch = self._launches.launch[places]
        if np.mean((launch[1:] == launch[:-1]) & (launch[1:] > 0)) >= 0.5:
            return None
        counts = np.stack(
            [
                np.bincount(self._kernel[rows], minlength=len(self._is_optimizer))
                for rows in _some_iterations(places)
            ]
        )
        typical = np.sort(counts, axis=0)[(len(counts) - 1) // 2]
        shared = np.minimum(counts, typical).sum(axis=1)
        unlike = 1 - shared / np.maximum(counts.sum(axis=1), length)
        least_share = _ALIKE_SHARE * len(counts)
        if all(np.sum(unlike <= most) < max(n, least_share) for most, n in _LEAST_ALIKE):
            return None
        # Two or three kernels in any order soon repeat by chance.
        if np.count_nonzero(typical) < _FEW_KERNELS and (length == 1 or len(counts) < _MANY):
            usual = self._kernel[places[np.argmax(lengths == length)] :][:length]
            same = [np.array_equal(self._kernel[r], usual) for r in _some_iterations(places)]
            if np.mean(same) * coverage < _ALIKE_SHARE or sum(same) * length < _LEAST_KERNELS:
                return None
        return _Loop(anchor, width, places, length, typical, is_near.mean(), coverage)

    def _has_optimizer(self, loop: _Loop) -> bool:
        """An optimizer's own loop over the parameters runs nothing else."""
        runs = loop.typical > 0
        is_model = ~self._is_optimizer & ~self._is_pointwise
        has_updates = self._in_most_iterations(loop, self._is_optimizer[self._kernel])
        return has_updates and bool(np.any(runs & is_model))

    def _has_wait(self, loop: _Loop) -> bool:
        """Layers follow each other with no break. Between steps the CPU or the GPU waits."""
        usual = np.median(self._idle[loop.places[0] : loop.places[-1]]) if loop.length > 2 else 0
        is_pause = self._idle > max(_LEAST_PAUSE_NS, _PAUSE_RATIO * usual)
        return self._in_most_iterations(loop, self._follows_wait | is_pause)

    def _in_most_iterations(self, loop: _Loop, happens: NDArray[np.bool_]) -> bool:
        return bool(np.mean(np.diff(np.cumsum(happens)[loop.places]) > 0) > 0.75)

    def _is_inside_one_step(self, loop: _Loop) -> bool:
        """A short trace may hold only a step's layers or micro-batches, or a start-up loop."""
        later = self._kernel[loop.places[0] :]
        durations = self._launches.end - self._launches.start
        if durations[loop.places[0] : loop.places[-1]].sum() < _LEAST_GPU_TIME * durations.sum():
            return True
        if np.any(self._is_optimizer[later] & (loop.typical[later] == 0)):
            return True
        intervals = np.diff(self._launches.start[loop.places])
        if loop.length == 1 and np.mean(_is_near(intervals, np.median(intervals))) < _ALIKE_SHARE:
            return True
        is_main = len(loop.places) > _MOST_LAYERS and loop.coverage > _MAIN_COVERAGE
        if is_main or loop.length > _LONGEST_LAYER or self._has_wait(loop):
            return False
        return bool(np.count_nonzero(loop.typical == 0) > _MOST_SET_UP_KERNELS)

    def _aligned(self, loop: _Loop, evidence: str) -> Period:
        """Begins the step where a programmer would, and anchors it on a kernel near there."""
        starts = loop.places[:-1][np.diff(loop.places) == loop.length]
        rows = starts[:: -(-len(starts) // _COMPARED_ITERATIONS), None] + np.arange(loop.length)
        model = rows[len(rows) // 2]
        cut = self._beginning(loop, rows, evidence)
        kernels = np.roll(self._launches.name[model], -cut)
        symbols, half = hashes(self._launches, 1), loop.length // 2
        offsets = (cut - np.arange(loop.length) + half) % loop.length - half
        once = np.flatnonzero(loop.typical[self._kernel[model]] == 1)
        for place in once[np.argsort(np.abs(offsets[once]), kind="stable")][:_TRIED_PER_COUNT]:
            anchor = int(symbols[model[place]])
            other = self._loop(anchor, 1, np.flatnonzero(symbols == anchor))
            if other and other.is_as_good_as(loop):
                return Period(anchor, 1, int(offsets[place]), kernels, evidence)
        return Period(loop.anchor, loop.width, int(offsets[0]), kernels, evidence)

    def _beginning(self, loop: _Loop, rows: Ints, evidence: str) -> int:
        """The column of `rows`, which are whole iterations, that holds a step's first kernel."""
        kernels, launch = self._kernel[rows[len(rows) // 2]], self._launches.launch
        is_possible = np.mean((launch[rows] != launch[rows - 1]) | (launch[rows] == 0), axis=0) > 0
        follows_wait = np.mean(self._follows_wait[rows], axis=0) > 0.5
        updates = np.flatnonzero(self._is_optimizer[kernels])
        if evidence == OPTIMIZER and len(updates):
            last = updates[np.argmax((np.roll(updates, -1) - updates - 1) % loop.length)]
            after = (last + 1 + np.arange(loop.length // 10 + 1)) % loop.length
            return int(after[np.argmax(follows_wait[after])])
        if np.any(is_possible & follows_wait):
            is_possible &= follows_wait
        idle = np.where(is_possible, np.median(self._idle[rows], axis=0), -1)
        if follows_wait.any() or idle.max() > _PAUSE_RATIO * np.median(np.abs(idle)):
            return int(np.argmax(idle))
        # Nothing sets one kernel apart, so a step begins as the first iteration does.
        before = self._kernel[: loop.places[0]][::-1][: loop.length - 1]
        return -int(np.cumprod(before == kernels[::-1][: len(before)]).sum()) % loop.length


def _candidates(symbols: Ints) -> list[list[Ints]]:
    """Where each symbol that repeats occurs, grouped by how often: those mostly share a period."""
    values, counts = np.unique(symbols, return_counts=True)
    values, counts = values[counts > 2], counts[counts > 2]
    groups = [np.flatnonzero(counts == count)[:_TRIED_PER_COUNT] for count in np.unique(counts)]
    if not groups:
        return []
    # Only those that are tried are put in order, and as small numbers, which numpy sorts by radix.
    tried = np.sort(np.concatenate(groups))
    number = np.searchsorted(values[tried], symbols).clip(max=len(tried) - 1)
    rows = np.flatnonzero(values[tried][number] == symbols)
    rows = rows[np.argsort(number[rows].astype(np.min_scalar_type(len(tried))), kind="stable")]
    places = dict(zip(tried.tolist(), np.split(rows, np.cumsum(counts[tried])), strict=False))
    return [[places[each] for each in group.tolist()] for group in groups]


def _innermost(loops: list[_Loop], complete: list[_Loop], rounds: int) -> _Loop:
    """The shortest `complete` loop that runs `rounds` times in the next, else the longest."""
    for loop in complete:
        # A longer period that adds no kernel only shows a library choosing its kernels by shape.
        lengths = [outer.length for outer in loops if outer.length > loop.length]
        if all(n >= rounds * loop.length or n % loop.length == 0 for n in lengths):
            return loop
    return loops[-1]


def _overlap(loop: _Loop, main: _Loop) -> bool:
    first, last = loop.places[0], loop.places[-1]
    return bool(min(last, main.places[-1]) - max(first, main.places[0]) > (last - first) / 2)


def _is_near(value: Ints | int, usual: float | np.floating) -> NDArray[np.bool_]:
    return np.abs(value - usual) <= TOLERANCE * usual


def _some_iterations(places: Ints) -> Iterator[slice]:
    """Chosen at random, since a fixed stride could fall into step with an outer loop."""
    count = len(places) - 1
    chosen = np.random.default_rng(0).choice(count, min(count, _COMPARED_ITERATIONS), replace=False)
    return (slice(places[index], places[index + 1]) for index in chosen)
