"""The roofline's two charts: by arithmetic intensity, and by the shares of the peaks."""

from collections.abc import Callable, Sequence
from typing import Any

from gputap.analysis.peaks import Peaks
from gputap.analysis.roofline.bounds import KernelRoof
from gputap.model import format_duration
from gputap.report.charts import BLUE, ORANGE, Chart, label
from gputap.symbols.short_names import short_name

_MOST_KERNELS, _HEIGHT = 100, 360
# Tiny kernels lie decades below the rest, and would squash the chart.
_LEAST_SHARE = 0.001
_COLORS = {"memory": ORANGE, "compute": BLUE, "latency": "#d1555a", "grid": "#9368c7"}
_ROOFS = {"bfloat16": "BF16", "tf32": "TF32", "float32": "FP32"}
_INTENSITIES = 0.05, 10_000

_Point = tuple[float, float]


def by_intensity(kernels: Sequence[KernelRoof], peaks: Peaks | None) -> Chart | None:
    """Of the kernels whose FLOPs are known. Their bytes are measured, or else the least."""

    def point(kernel: KernelRoof) -> _Point | None:
        moved = (kernel.dram_read_bytes or 0) + (kernel.dram_write_bytes or 0) or kernel.least_bytes
        if not (kernel.flops and moved and kernel.total_ns):
            return None
        return kernel.flops / moved, kernel.flops * kernel.calls / kernel.total_ns / 1e3

    if not (points := _points(kernels, point)):
        return None
    layout = {
        "xaxis": {"type": "log", "dtick": 1, "title": {"text": "FLOPs a byte"}},
        "yaxis": {"type": "log", "dtick": 1, "title": {"text": "TFLOP/s"}},
    }
    return Chart("Against the GPU's published roofs", _HEIGHT, _roofs(peaks) + points, layout)


def by_share(kernels: Sequence[KernelRoof]) -> Chart | None:
    def point(kernel: KernelRoof) -> _Point | None:
        if kernel.memory_percent is None or kernel.compute_percent is None:
            return None
        return kernel.memory_percent, kernel.compute_percent

    if not (points := _points(kernels, point)):
        return None
    axis = {"ticksuffix": "%", "range": [-5, 110]}
    layout = {
        "xaxis": {"title": {"text": "Memory"}, **axis},
        "yaxis": {"title": {"text": "Compute"}, **axis},
    }
    return Chart("Share of the peaks", _HEIGHT, points, layout)


def _points(
    kernels: Sequence[KernelRoof], point_of: Callable[[KernelRoof], _Point | None]
) -> list[dict[str, Any]]:
    """A series for each bound. A point's area is its kernel's time."""
    least = _LEAST_SHARE * sum(kernel.total_ns for kernel in kernels)
    large = [kernel for kernel in kernels if kernel.total_ns >= least]
    known = [(kernel, point) for kernel in large if (point := point_of(kernel))][:_MOST_KERNELS]
    longest = max((kernel.total_ns for kernel, _ in known), default=0) or 1
    series = []
    for bound in dict.fromkeys(kernel.bound for kernel, _ in known):
        its = [(kernel, point) for kernel, point in known if kernel.bound == bound]
        sizes = [round(5 + 22 * (kernel.total_ns / longest) ** 0.5) for kernel, _ in its]
        series.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": bound or "unknown",
                "x": [float(f"{x:.4g}") for _, (x, _) in its],
                "y": [float(f"{y:.4g}") for _, (_, y) in its],
                "marker": {"size": sizes, "color": _COLORS.get(bound or "", "#8a94a1")},
                "text": [
                    f"{label(short_name(kernel.name))}<br>{format_duration(kernel.total_ns)}"
                    for kernel, _ in its
                ],
                "hovertemplate": "%{text}<br>%{x}, %{y}<extra></extra>",
            }
        )
    return series


def _roofs(peaks: Peaks | None) -> list[dict[str, Any]]:
    if not peaks or not (bandwidth := peaks.bytes_per_second):
        return []
    lowest, highest = _INTENSITIES
    return [
        {
            "type": "scatter",
            "mode": "lines+text",
            "x": [lowest, rate / bandwidth, highest],
            "y": [lowest * bandwidth / 1e12, rate / 1e12, rate / 1e12],
            "text": ["", "", name],
            "textposition": "middle right",
            "line": {"width": 1, "color": "#8a94a1"},
            "cliponaxis": False,
            "showlegend": False,
            "hoverinfo": "skip",
        }
        for dtype, name in _ROOFS.items()
        if (rate := peaks.flops_per_second(dtype))
    ]
