"""Draws counter tracks: metrics, and the memory held."""

from gputap.export.perfetto.canvas import Canvas
from gputap.store.counters import Series, memory_held
from gputap.store.reader import ProcessTrace


def draw_series(canvas: Canvas, part: ProcessTrace) -> None:
    if not part.tables.is_empty("rocpd_pmc_event"):
        for series in canvas.counters.over_time(part):
            _draw(canvas, series)


def draw_memory_held(canvas: Canvas) -> None:
    if not canvas.process.tables.unselected().is_empty("rocpd_memory_allocate"):
        for series in memory_held(canvas.process):
            _draw(canvas, series)


def _draw(canvas: Canvas, series: Series) -> None:
    tracks, name = canvas.tracks, series.name
    agent = canvas.process.agent_label(series.agent)
    parent = tracks.agent(series.agent)
    if parent == tracks.root and series.thread in canvas.process.threads:
        parent = tracks.thread(series.thread)
    elif parent == tracks.root and agent:
        name = f"{name} ({agent})"
    track = tracks.counter(parent, name, series.unit)
    canvas.timeline.draw_counter(track, series.time, series.value)
