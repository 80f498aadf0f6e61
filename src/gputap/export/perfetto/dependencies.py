"""Draws what the dependency graph knows: who waited for whom, and the critical path."""

import numpy as np

from gputap._native.sqlite import Ints
from gputap._native.timeline import Events
from gputap.analysis.critical_path import KIND_NAMES, step_columns
from gputap.analysis.graph import Graph
from gputap.analysis.graph.blocking import WaitColumns, wait_columns
from gputap.analysis.graph.events import Evidence
from gputap.analysis.graph.timing import Timing
from gputap.export.perfetto.canvas import Canvas
from gputap.export.perfetto.timeline import Slices
from gputap.model import NULL
from gputap.store.columns import look_up, map_rows, pick


def draw_dependencies(canvas: Canvas) -> None:
    """Call before the calls and the work are drawn, since they hold the ends of these arrows."""
    # The work is drawn at its recorded times, and these slices must line up with it.
    graph = Graph(canvas.process, keeps_drift=True)
    waits = wait_columns(graph)
    bound = waits.record >= 0
    arrows = canvas.flows.new_ids(int(bound.sum()))
    for calls in (waits.record, waits.call):
        canvas.flows.add_to_calls(graph.calls.stack_id[calls[bound]], arrows)
    _draw_blocked(canvas, graph, waits)
    if graph.length_ns:
        _draw_critical_path(canvas, graph)


def _draw_blocked(canvas: Canvas, graph: Graph, waits: WaitColumns) -> None:
    """A slice where a stream was blocked by another's work, with an arrow to that work."""
    rows = np.flatnonzero(~waits.is_on_host & (waits.blocked > 0) & (waits.producer >= 0))
    process, work = canvas.process, graph.work
    producer, stream, call = waits.producer[rows], waits.stream[rows], waits.call[rows]
    agent = look_up(work.stream, work.agent, stream)
    agent = np.where(agent == NULL, work.agent[producer], agent)

    def track(agent: int, stream: int) -> int:
        return canvas.timeline.sibling(canvas.tracks.stream(agent, stream))

    since = waits.since[rows]
    slices = Slices(
        process,
        Events(
            map_rows(track, agent, stream),
            since,
            since + waits.blocked[rows],
            _prefixed(canvas, ["blocked by"], np.zeros(len(rows), np.int64), work.name[producer]),
            np.full(len(rows), process.code("wait")),
        ),
    )
    slices.numbers("wait_corr_id", graph.calls.stack_id[call])
    slices.numbers("record_corr_id", pick(graph.calls.stack_id, waits.record[rows]))
    slices.numbers("producer_stream_id", work.stream[producer])
    slices.labels("evidence", lambda value: Evidence(value).name.lower(), graph.evidence[call])
    arrows = canvas.flows.new_ids(len(rows))
    slices.flows(np.arange(len(rows)), arrows)
    canvas.flows.add_to_work(work.event_id[producer], arrows)
    canvas.timeline.draw([slices], may_nest=False)


def _draw_critical_path(canvas: Canvas, graph: Graph) -> None:
    steps, tracks = step_columns(Timing(graph)), canvas.tracks
    count, kinds = len(steps.start), [f"{kind.replace('_', ' ')}:" for kind in KIND_NAMES]
    events = Events(
        np.full(count, tracks.named(tracks.root, "Critical path", -1)),
        steps.start,
        steps.end,
        _prefixed(canvas, kinds, steps.kind, steps.name),
        np.full(count, canvas.process.code("critical_path")),
    )
    canvas.timeline.draw([Slices(canvas.process, events)], may_nest=False)


def _prefixed(canvas: Canvas, prefixes: list[str], prefix: Ints, name: Ints) -> Ints:
    """So that a search or a sum by name finds each kernel once."""
    process = canvas.process
    return map_rows(lambda p, n: process.code(f"{prefixes[p]} {process.names[n]}"), prefix, name)
