"""What torch.autograd.profiler exports without Kineto: operators, timed on the GPU by events."""

from collections.abc import Iterator
from pathlib import Path

from gputap.importers.builder import integer
from gputap.importers.chrome import ChromeTrace, read_trace
from gputap.importers.chrome.spans import Spans
from gputap.importers.kineto.host import operator_category, thread_number
from gputap.importers.output import Output
from gputap.importers.timeline import Timeline, Work


def convert(path: Path, output: Output) -> None:
    read_trace(path, lambda trace: _convert(trace, output))


def _convert(trace: ChromeTrace, output: Output) -> None:
    with output.process("PyTorch (autograd profiler)") as builder:
        timeline, spans, on_gpu = Timeline(builder), Spans(trace), []
        for span in spans:
            if span.ph == "X" and str(span.pid).lower() == "cuda functions":
                on_gpu.append(Work(span.name, integer(span.tid), 0, span.start, span.end))
            elif span.ph == "X":
                category, tid = operator_category(span.name), thread_number(span.tid)
                timeline.add_region(category, span.name, tid, span.start, span.end)
        for work in _outermost_operators(on_gpu):
            timeline.add_kernel(work)
        if on_gpu:
            text = "kernels here are whole operators, timed by CUDA events: they include idle time"
            builder.note_on_timing(text)
        spans.report(builder.writer)
        timeline.finish()


def _outermost_operators(spans: list[Work]) -> Iterator[Work]:
    """Operators nest on the GPU as on the CPU, and its time must count once."""
    # From PyTorch 1.7 on, a namespace distinguishes operators from the ranges around them.
    if any(span.name.startswith("aten::") for span in spans):
        spans = [span for span in spans if "::" in span.name]
    busy_until: dict[int, int] = {}
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if span.end > busy_until.get(span.device, span.end - 1):
            busy_until[span.device] = span.end
            yield span
