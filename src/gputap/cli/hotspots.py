"""Prints hot spots."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, TextIO

from gputap.cli.gpu_hotspots import print_gpu_hotspots
from gputap.cli.output import print_table
from gputap.model import format_duration

if TYPE_CHECKING:
    from gputap.analysis.hotspots import Hotspots

_THREAD_COLUMNS = {
    "Running": "running_ns",
    "Waiting": "waiting_ns",
    "For a CPU": "waiting_for_cpu_ns",
    "For the GIL": "waiting_for_gil_ns",
    "Holding the GIL": "holding_gil_ns",
}


def print_hotspots(found: "Hotspots", top: int, file: TextIO | None = None) -> None:
    print_cpu_hotspots(found, top, file)
    print_gpu_hotspots(found, top, file)
    if not (found.cpu or found.threads or found.gpu or found.gpu_losses):
        print("No samples. Record with --cpu-sampling HZ or --pc-sampling.", file=file)


def print_cpu_hotspots(found: "Hotspots", top: int, file: TextIO | None = None) -> None:
    def share(samples: int) -> str:
        return f"{samples / found.cpu_samples:.1%}"

    for title in ("Python", "native"):
        if functions := [f for f in found.cpu if f.kind == title.lower() and f.self]:
            print_table(
                f"Hottest {title} functions ({found.cpu_samples:,} samples)",
                ["Self", "Total", "Function", "Where"],
                (
                    [share(f.self), share(f.total), f.function, f.source and _name(f.source)]
                    for f in functions[:top]
                ),
                file,
            )
    if threads := found.threads[:top]:
        shown = {
            title: [getattr(thread, key) for thread in threads]
            for title, key in _THREAD_COLUMNS.items()
            if any(getattr(thread, key) is not None for thread in threads)
        }
        print_table(
            f"Busiest threads (of {len(found.threads):,})",
            ["Thread", "Name", *shown],
            (
                [
                    thread.system_tid,
                    thread.name,
                    *(format_duration(t) if t else None for t in times),
                ]
                for thread, *times in zip(threads, *shown.values(), strict=True)
            ),
            file,
        )


def _name(source: str) -> str:
    return PurePosixPath(source).name
