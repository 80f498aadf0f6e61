"""Prints the GPU half of `gputap hotspots`."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, TextIO

from gputap.cli.output import print_table, printable

if TYPE_CHECKING:
    from gputap.analysis.gpu_hotspots import GpuHotspots, HotInstruction, HotLine

_REASONS_SHOWN = 2
_LEAST_SHARE = 0.15


def print_gpu_hotspots(
    hotspots: "GpuHotspots", top: int | None = 10, file: TextIO | None = None
) -> None:
    """Prints nothing if PC sampling was off."""

    def share(row: "HotLine | HotInstruction") -> tuple[str, str]:
        return f"{row.samples / max(hotspots.gpu_samples, 1):.1%}", f"{row.samples:,}"

    def why(row: "HotLine | HotInstruction", most: int) -> str:
        shares = [(name, count / row.samples) for name, count in row.stalls.items() if count]
        shown = [pair for pair in shares[:most] if pair[1] >= _LEAST_SHARE] or shares[:1]
        return "; ".join(f"{part:.0%} {hotspots.stall_reasons[name]}" for name, part in shown)

    if hotspots.gpu_lines:
        print_table(
            f"Hottest GPU lines ({hotspots.gpu_samples:,} samples)",
            ["Share", "Samples", "Kernel", "Line", "Source", "Why"],
            (
                [*share(n), _name(n.kernel), _line(n.source), n.source_text, why(n, _REASONS_SHOWN)]
                for n in hotspots.gpu_lines[:top]
            ),
            file,
        )
    if hotspots.gpu:
        print_table(
            f"Hottest GPU instructions ({hotspots.gpu_samples:,} samples)",
            ["Share", "Samples", "Kernel", "Offset", "Instruction", "Line", "Why"],
            (
                [
                    *share(i),
                    _name(i.kernel),
                    _hex(i.offset),
                    i.instruction,
                    _line(i.source),
                    why(i, 1),
                ]
                for i in hotspots.gpu[:top]
            ),
            file,
        )
        if not hotspots.gpu_lines:
            print(
                "No sample has a source line. Compile with -lineinfo (nvcc) or -g (hipcc).",
                file=file,
            )
    for loss in hotspots.gpu_losses:
        print(
            printable(f"{loss.count:,} {loss.name}" + (f": {loss.detail}" if loss.detail else "")),
            file=file,
        )


def _name(kernel: str | None) -> str:
    if kernel is None:
        return "(unknown)"
    return kernel.replace("(anonymous namespace)::", "").removeprefix("void ").partition("(")[0]


def _line(source: str | None) -> str | None:
    return source and PurePosixPath(source).name


def _hex(offset: int | None) -> str | None:
    return None if offset is None else f"{offset:#x}"
