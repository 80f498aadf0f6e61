"""XLA's Chrome trace: HOST.trace.json.gz, or JAX's perfetto_trace.json.gz."""

from pathlib import Path

from gputap.importers.builder import integer
from gputap.importers.chrome import ChromeTrace, read_trace
from gputap.importers.chrome.spans import Id, Spans
from gputap.importers.output import Output
from gputap.importers.xla.events import DROPPED, PRODUCER, XlaProcess

# XLA keeps only the earliest events in this format. The limit depends on its version.
_EVENT_LIMITS = (1_000_000, 5_000_000)


def convert(path: Path, output: Output) -> None:
    read_trace(path, lambda trace: _convert(trace, output))


def _convert(trace: ChromeTrace, output: Output) -> None:
    with output.process(PRODUCER) as builder:
        process, spans, count = XlaProcess(builder), Spans(trace), 0
        planes: dict[Id, str] = {}
        lines: dict[tuple[Id, Id], str] = {}
        for span in spans:
            if span.ph == "X":
                count += 1
                plane, line = planes.get(span.pid, ""), lines.get((span.pid, span.tid), "")
                name = str(span.args.get("long_name") or span.name)
                times = span.start, span.end
                process.add(plane, line, integer(span.tid), name, times, span.args)
            elif span.name == "process_name":
                # TensorBoard puts the host's name first.
                title = str(span.args.get("name"))
                planes[span.pid] = title[max(title.find("/"), 0) :]
            elif span.name == "thread_name":
                lines[span.pid, span.tid] = str(span.args.get("name"))
        if count in _EVENT_LIMITS:
            detail = f"XLA cut this file after {count:,} events; its .xplane.pb holds them all"
            builder.writer.lose(DROPPED, 1, detail)
        spans.report(builder.writer)
        process.finish()
