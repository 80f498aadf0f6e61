"""Prints hot spots."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, TextIO

from gputap.cli.gpu_hotspots import print_gpu_hotspots
from gputap.cli.output import print_table

if TYPE_CHECKING:
    from gputap.analysis.hotspots import Hotspots


def print_hotspots(found: "Hotspots", top: int, file: TextIO | None = None) -> None:
    def share(samples: int) -> str:
        return f"{samples / found.cpu_samples:.1%}"

    python = sorted((f for f in found.cpu if f.kind == "python" and f.own), key=lambda f: -f.own)
    native = [f for f in found.cpu if f.kind == "native" and f.self]
    for title, functions in (("Python", python), ("native", native)):
        if functions:
            print_table(
                f"Hottest {title} functions ({found.cpu_samples:,} samples)",
                ["Self", "Total", "Function", "Where"],
                (
                    [
                        share(f.own if f.kind == "python" else f.self),
                        share(f.total),
                        f.function,
                        f.source and PurePosixPath(f.source).name,
                    ]
                    for f in functions[:top]
                ),
                file,
            )
    print_gpu_hotspots(found, top, file)
    if not found.cpu and not found.gpu and not found.gpu_losses:
        print("No samples. Record with --cpu-sampling HZ or --pc-sampling.", file=file)
