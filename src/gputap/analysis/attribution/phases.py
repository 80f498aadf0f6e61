"""Tells forward, backward, optimizer and data apart: by ranges, by frames and by order."""

import functools
import re
from enum import IntEnum

import numpy as np

from gputap._native.sqlite import Ints
from gputap.model import Frame
from gputap.store.columns import pick


class Phase(IntEnum):
    NONE = 0
    FORWARD = 1
    BACKWARD = 2
    OPTIMIZER = 3
    DATA = 4


PHASES = (None, "forward", "backward", "optimizer", "data")

_RANGE = re.compile(
    r"(?P<OPTIMIZER>Optimizer\.\w+#.*|\W*optim(izer)?([ _.-]?step)?\W*)"
    r"|(?P<DATA>enumerate\(Data(Loader|Pipe)\).*|\W*(data([ _-]?load(er|ing)?)?|load[ _-]?data)\W*)"
    r"|(?P<FORWARD>(.*\W)?(forward|fwd)([ _-]pass)?\W*)"
    r"|(?P<BACKWARD>(.*\W)?(backward|bwd)([ _-]pass)?\W*)",
    re.IGNORECASE,
)
_LONGEST_RANGE_NAME = 200
_FRAME = re.compile(
    r"(?:^|/)torch/(?:"
    r"(?P<FORWARD>nn/modules/module\.py:(Module\.)?_call_impl$)"
    r"|(?P<BACKWARD>autograd/\w+\.py:(backward|grad|_engine_run_backward)$)"
    r"|(?P<OPTIMIZER>optim/|nn/utils/clip_grad\.py|.*/grad_scaler\.py:(\w+\.)?(step|unscale_|update)$)"
    r"|(?P<DATA>utils/data/))"
)


def phase_of_range(name: str) -> Phase:
    """PyTorch's own ranges, and those that a program names after a phase."""
    match = _RANGE.fullmatch(name) if len(name) <= _LONGEST_RANGE_NAME else None
    return Phase[str(match.lastgroup)] if match else Phase.NONE


@functools.lru_cache(maxsize=4096)
def phase_of_frame(frame: Frame) -> Phase:
    if frame.kind == "module":
        return Phase.FORWARD
    if frame.kind == "inferred":
        return Phase.BACKWARD
    match = _FRAME.search(f"{frame.file}:{frame.function}")
    return Phase[str(match.lastgroup)] if match else Phase.NONE


class PhaseTimeline:
    """Gives a phase to what shows none, such as gradient clipping, by what is around it."""

    def __init__(self) -> None:
        self._runs: list[Ints] = [np.empty((3, 0), np.int64)]
        self._threads: set[int] = set()
        self._start = self._end = self._inside = self._after = np.empty(0, np.int64)
        self.trains = False

    def add(self, thread: Ints, start: Ints, end: Ints, phase: Ints) -> None:
        """Outermost operators, later than those added before."""
        # Loaders run beside the other phases.
        rows = np.flatnonzero((phase != Phase.NONE) & (phase != Phase.DATA))
        rows = rows[np.argsort(start[rows], kind="stable")]
        self._threads.update(np.unique(thread[rows]).tolist())
        self._runs.append(_runs(start[rows], end[rows], phase[rows]))

    def finish(self) -> None:
        start, end, phase = _runs(*np.concatenate(self._runs, axis=1))
        following = np.append(phase[1:], Phase.NONE)
        after_that = np.append(following[1:], Phase.NONE)
        # Between the forward passes of inference, a program does other things.
        is_forward = phase == Phase.FORWARD
        is_trained = (following == Phase.BACKWARD) | (after_that == Phase.BACKWARD)
        inside = np.where(is_forward & ~is_trained, Phase.NONE, phase)
        after = np.select(
            [
                is_forward & (following == Phase.BACKWARD),
                (phase == Phase.BACKWARD) & (following == Phase.OPTIMIZER),
            ],
            [Phase.FORWARD, Phase.OPTIMIZER],
            Phase.NONE,
        )
        self._start, self._end, self._inside, self._after = start, end, inside, after
        self.trains = bool(np.any(phase == Phase.BACKWARD))

    def filled(self, phase: Ints, thread: Ints, time: Ints) -> Ints:
        rows = np.flatnonzero((phase == Phase.NONE) & np.isin(thread, list(self._threads)))
        run = np.searchsorted(self._start, time[rows], "right") - 1
        inside, after = (pick(phases, run, Phase.NONE) for phases in (self._inside, self._after))
        filled = phase.copy()
        filled[rows] = np.where(time[rows] < pick(self._end, run), inside, after)
        return filled


def _runs(start: Ints, end: Ints, phase: Ints) -> Ints:
    firsts = np.flatnonzero(np.diff(phase, prepend=-1))
    ends = np.maximum.reduceat(end, firsts) if len(firsts) else end
    return np.stack([start[firsts], ends, phase[firsts]])
