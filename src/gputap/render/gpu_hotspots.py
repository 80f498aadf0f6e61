"""Shows the GPU half of `Hotspots`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from gputap.analysis.gpu_hotspots import GpuHotspots, HotInstruction, HotLine
from gputap.render.page import Name, Page
from gputap.render.text import count_of

_REASONS_SHOWN = 2
_LEAST_SHARE = 0.15


@dataclass
class _Kernel:
    name: str | None
    samples: int = 0
    stalls: Counter[str] = field(default_factory=Counter)


def render_gpu(hotspots: GpuHotspots, page: Page) -> None:
    """Shows nothing if PC sampling was off."""
    if not hotspots.gpu:
        return
    explained: dict[str, None] = {}

    def start(kernel: str | None, samples: int) -> list[str]:
        share = f"{samples / max(hotspots.gpu_samples, 1):.1%}"
        return [share, f"{samples:,}", Name(kernel or "(unknown)")]

    def stalls(counts: Mapping[str, int], samples: int, most: int) -> str | None:
        shares = [(name, n / samples) for name, n in Counter(counts).most_common(most) if n]
        shown = dict([pair for pair in shares if pair[1] >= _LEAST_SHARE] or shares[:1])
        explained.update(dict.fromkeys(shown))
        return ", ".join(f"{share:.0%} {name}" for name, share in shown.items()) or None

    def kernel(row: _Kernel) -> list[object]:
        return [*start(row.name, row.samples), stalls(row.stalls, row.samples, _REASONS_SHOWN)]

    def line(row: HotLine) -> list[object]:
        why = stalls(row.stalls, row.samples, _REASONS_SHOWN)
        return [*start(row.kernel, row.samples), _line(row.source), row.source_text, why]

    def instruction(row: HotInstruction) -> list[object]:
        place = _hex(row.offset), row.instruction, _line(row.source)
        return [*start(row.kernel, row.samples), *place, stalls(row.stalls, row.samples, 1)]

    first = ["Share", "Samples", "Kernel"]
    if len(kernels := _by_kernel(hotspots.gpu)) > 1:
        title = f"Hottest GPU kernels, of {count_of(hotspots.gpu_samples, 'sample')}"
        page.table(
            title, [*first, "Stalls"], kernels, kernel, wrapped=["Stalls"], optional=["Samples"]
        )
    if hotspots.gpu_lines:
        page.table(
            "Hottest GPU lines",
            [*first, "Line", "Source", "Stalls"],
            hotspots.gpu_lines,
            line,
            optional=["Samples"],
            wrapped=["Kernel", "Source", "Stalls"],
        )
    page.table(
        "Hottest GPU instructions",
        [*first, "Offset", "Instruction", "Line", "Stalls"],
        hotspots.gpu,
        instruction,
        optional=["Samples", *([] if hotspots.gpu_lines else ["Line"]), "Offset"],
        wrapped=["Kernel", "Instruction", "Stalls"],
    )
    for name in explained:
        page.paragraph(hotspots.stall_reasons[name], f"{name}: ")
    if not hotspots.gpu_lines:
        page.blank()
        page.paragraph("No sample has a source line. Compile with -lineinfo (nvcc) or -g (hipcc).")


def _by_kernel(instructions: Sequence[HotInstruction]) -> list[_Kernel]:
    kernels: dict[str | None, _Kernel] = {}
    for instruction in instructions:
        kernel = kernels.setdefault(instruction.kernel, _Kernel(instruction.kernel))
        kernel.samples += instruction.samples
        kernel.stalls.update(instruction.stalls)
    return sorted(kernels.values(), key=lambda kernel: -kernel.samples)


def _line(source: str | None) -> str | None:
    return source and PurePosixPath(source).name


def _hex(offset: int | None) -> str | None:
    return None if offset is None else f"{offset:#x}"
