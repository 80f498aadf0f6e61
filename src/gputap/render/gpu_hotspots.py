"""Shows the GPU half of `Hotspots`."""

from pathlib import PurePosixPath

from gputap.analysis.gpu_hotspots import GpuHotspots, HotInstruction, HotLine
from gputap.render.page import Name, Page

_REASONS_SHOWN = 2
_LEAST_SHARE = 0.15


def render_gpu(hotspots: GpuHotspots, page: Page) -> None:
    """Shows nothing if PC sampling was off."""

    def start(row: HotLine | HotInstruction) -> list[str]:
        share = f"{row.samples / max(hotspots.gpu_samples, 1):.1%}"
        return [share, f"{row.samples:,}", Name(row.kernel or "(unknown)")]

    def why(row: HotLine | HotInstruction, most: int) -> str:
        shares = [(name, count / row.samples) for name, count in row.stalls.items() if count]
        shown = [pair for pair in shares[:most] if pair[1] >= _LEAST_SHARE] or shares[:1]
        return "; ".join(f"{part:.0%} {hotspots.stall_reasons[name]}" for name, part in shown)

    if hotspots.gpu_lines:
        page.table(
            f"Hottest GPU lines, of {hotspots.gpu_samples:,} samples",
            ["Share", "Samples", "Kernel", "Line", "Source", "Why"],
            hotspots.gpu_lines,
            lambda n: [*start(n), _line(n.source), n.source_text, why(n, _REASONS_SHOWN)],
            optional=["Samples"],
            wrapped=["Kernel", "Source", "Why"],
        )
    if hotspots.gpu:
        page.table(
            f"Hottest GPU instructions, of {hotspots.gpu_samples:,} samples",
            ["Share", "Samples", "Kernel", "Offset", "Instruction", "Line", "Why"],
            hotspots.gpu,
            lambda i: [*start(i), _hex(i.offset), i.instruction, _line(i.source), why(i, 1)],
            optional=["Samples"],
            wrapped=["Kernel", "Instruction", "Why"],
        )
        if not hotspots.gpu_lines:
            page.paragraph(
                "No sample has a source line. Compile with -lineinfo (nvcc) or -g (hipcc)."
            )
    for loss in hotspots.gpu_losses:
        page.paragraph(f"{loss.count:,} {loss.name}" + (f": {loss.detail}" if loss.detail else ""))


def _line(source: str | None) -> str | None:
    return source and PurePosixPath(source).name


def _hex(offset: int | None) -> str | None:
    return None if offset is None else f"{offset:#x}"
