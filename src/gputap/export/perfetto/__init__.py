"""Writes Perfetto's protobuf format.

`timeline` knows the format and `tracks` the layout. Each other module draws one kind of thing.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gputap.export.files import staged
from gputap.export.perfetto.canvas import Canvas, Style
from gputap.export.perfetto.counters import draw_memory_held, draw_series
from gputap.export.perfetto.gpu import draw_work
from gputap.export.perfetto.host import draw_cpu_samples, draw_marks, draw_regions
from gputap.export.perfetto.tracks import Identity, identify
from gputap.store.parallel import map_processes
from gputap.store.reader import ProcessTrace, input_files

__all__ = ["Style", "Written", "write_perfetto"]


@dataclass(frozen=True)
class Written:
    slices: int
    untimed: int
    """Rows that were left out because they end before they start or lack a time."""


def write_perfetto(
    processes: Sequence[ProcessTrace], path: Path, style: Style | None = None
) -> Written:
    lock = threading.Lock()
    with (
        staged(path.parent, input_files(processes)) as stage,
        (stage / path.name).open("wb") as file,
    ):

        def write(packets: bytes | memoryview) -> None:
            # Each process has a packet sequence of its own, so they may interleave.
            with lock:
                file.write(packets)

        def draw(item: tuple[ProcessTrace, Identity]) -> Written:
            return _draw_process(Canvas(*item, style or Style(), write))

        drawn = map_processes(draw, list(zip(processes, identify(processes), strict=True)))
    return Written(sum(one.slices for one in drawn), sum(one.untimed for one in drawn))


def _draw_process(canvas: Canvas) -> Written:
    for part in canvas.process.parts():
        draw_regions(canvas, part)
        draw_marks(canvas, part)
        draw_work(canvas, part)
        draw_series(canvas, part)
    draw_cpu_samples(canvas)
    draw_memory_held(canvas)
    canvas.timeline.flush()
    return Written(canvas.timeline.slices, canvas.timeline.untimed)
