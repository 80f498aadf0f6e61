"""Says what bounds a group of kernels, from its counters, its operator or its launch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gputap.analysis.cost import Cost, operator_cost
from gputap.analysis.peaks import Peaks, peak_flops
from gputap.analysis.roofline.groups import Group
from gputap.analysis.roofline.readings import Reading
from gputap.analysis.roofline.utilization import Gpu, Utilization, Vendor
from gputap.model import is_collective_kernel

# Nsight Compute's threshold: under it on both sides, neither memory nor compute is the limit.
BUSY_PERCENT = 60
# The best kernels reach about this much of a peak.
ROOF_PERCENT = 90
_MOST_PERCENT_ERROR = 10
_MOST_RELATIVE_ERROR = 0.2
# No GPU moves more than this in a nanosecond, so an error under a hundredth of it is nothing.
_MOST_BYTES_PER_NS = 8000
_LEAST_TIMED_NS = 10_000


@dataclass(frozen=True)
class KernelRoof:
    """The calls of a kernel with one launch configuration and shape. Amounts are of one call.

    `bound` is memory, compute, latency or grid, and `evidence` is counters, operators or launch.
    `gain_ns` is what all its calls would save at the roof.
    """

    name: str
    calls: int
    total_ns: int
    bound: str | None = None
    memory_percent: float | None = None
    compute_percent: float | None = None
    evidence: str | None = None
    dram_read_bytes: int | None = None
    dram_write_bytes: int | None = None
    flops: int | None = None
    gain_ns: int | None = None
    limit: str | None = None
    """The part that is nearest its peak, such as DRAM, L2 or tensor."""
    percents: dict[str, float] = field(default_factory=dict)
    """Each part's share of its peak."""
    errors: dict[str, float] = field(default_factory=dict)
    """How far the truth may be from these fields, where samples were split among kernels."""
    occupancy_percent: float | None = None
    l2_bytes: int | None = None
    least_bytes: int | None = None
    """Its operator's inputs read once, and its outputs written once."""
    wasted_bytes: int | None = None
    operator: str | None = None
    shapes: list[list[Any]] | None = None
    blocks: int | None = None
    multiprocessors: int | None = None
    gpu: int | None = None
    pid: int | None = None
    rank: int | None = None
    counters: dict[str, float] = field(default_factory=dict)
    """By the vendor's names, as far as they are known."""


@dataclass(frozen=True)
class Hardware:
    gpu: Gpu
    vendor: Vendor | None
    peaks: Peaks | None


def roof_of(group: Group, reading: Reading | None, hardware: Hardware) -> KernelRoof:
    cost = operator_cost(group.operator) if group.does_operator else None
    vendor, gpu = hardware.vendor, hardware.gpu
    roof = KernelRoof(
        group.name,
        group.calls,
        group.total_ns,
        flops=cost.flops if cost else None,
        least_bytes=cost.bytes if cost else None,
        operator=group.operator.name if group.operator else None,
        shapes=group.operator.shapes if group.operator else None,
        blocks=group.launch.blocks or None,
        multiprocessors=vendor.multiprocessors(gpu) if vendor else None,
    )
    if reading and vendor:
        roof = _with_counters(roof, reading, lambda c: vendor.utilization(c, group.mean_ns, gpu))
    # A collective's kernel mostly waits, on purpose with few blocks.
    if is_collective_kernel(group.name):
        return roof
    if roof.percents and vendor:
        resident = vendor.resident_blocks(group.launch, gpu)
        is_small = bool(resident and 0 < group.launch.blocks < resident)
        return _judged(roof, "grid" if is_small else "latency")
    is_small = 0 < 2 * group.launch.blocks <= (roof.multiprocessors or 0)
    is_short = group.mean_ns < _LEAST_TIMED_NS
    if cost and hardware.peaks and group.total_ns:
        estimate = _with_operator(roof, cost, group, hardware.peaks)
        if estimate.percents:
            # FLOPs and least bytes cannot tell latency from wasted work.
            return _judged(estimate, "latency" if is_short else "grid" if is_small else None)
    if is_small and not is_short:
        share = group.launch.blocks / (roof.multiprocessors or 1)
        gain = round(group.total_ns * (1 - share))
        return replace(roof, bound="grid", evidence=roof.evidence or "launch", gain_ns=gain)
    return roof


def _judged(roof: KernelRoof, if_idle: str | None) -> KernelRoof:
    memory, compute = roof.memory_percent or 0, roof.compute_percent or 0
    busiest = max(memory, compute)
    bound = "memory" if memory >= compute else "compute"
    return replace(
        roof,
        bound=bound if busiest >= BUSY_PERCENT else if_idle or bound,
        limit=max(roof.percents, key=roof.percents.__getitem__),
        gain_ns=round(roof.total_ns * max(1 - busiest / ROOF_PERCENT, 0)),
    )


def _with_operator(roof: KernelRoof, cost: Cost, group: Group, peaks: Peaks) -> KernelRoof:
    def percent(amount: int | None, peak: float | None) -> float | None:
        return None if amount is None or not peak else 1e11 * amount / peak / group.mean_ns

    memory = percent(cost.bytes, peaks.bytes_per_second)
    compute = percent(cost.required_flops, peak_flops(peaks, cost, group.name))
    percents = {k: v for k, v in {"DRAM": memory, "FLOPs": compute}.items() if v is not None}
    return replace(
        roof,
        memory_percent=memory,
        compute_percent=compute,
        percents=percents,
        evidence="operators",
    )


def _with_counters(
    roof: KernelRoof, reading: Reading, formulas: Callable[[Mapping[str, float]], Utilization]
) -> KernelRoof:
    values = reading.values
    found = formulas(values)
    figures = _figures(found)
    errors = dict.fromkeys(figures, 0.0)
    for name, error in reading.errors.items():
        for key, value in _figures(formulas(values | {name: values[name] + error})).items():
            if key in figures:
                errors[key] += abs(value - figures[key])
    floor = _MOST_BYTES_PER_NS / 100 * roof.total_ns / roof.calls

    def amount(key: str) -> int | None:
        is_known = key in figures and errors[key] <= max(_MOST_RELATIVE_ERROR * figures[key], floor)
        return round(figures[key]) if is_known else None

    def percent(key: str) -> float | None:
        return figures[key] if key in figures and errors[key] <= _MOST_PERCENT_ERROR else None

    def busiest(parts: Mapping[str, float]) -> tuple[float | None, float]:
        """An unknown part matters only if it could be the busiest."""
        top = max(parts.values(), default=0)
        error = max((value + errors[part] - top for part, value in parts.items()), default=0)
        return top if parts and error <= _MOST_PERCENT_ERROR else None, error

    memory, errors["memory_percent"] = busiest(found.memory)
    compute, errors["compute_percent"] = busiest(found.compute)
    percents: dict[str, float] = {}
    if memory is not None and compute is not None:
        percents = {**found.memory, **found.compute}
    elif memory is not None and _is_surely_busier(found.memory, found.compute, errors):
        percents = dict(found.memory)
    elif compute is not None and _is_surely_busier(found.compute, found.memory, errors):
        percents = dict(found.compute)
    read, written = amount("dram_read_bytes"), amount("dram_write_bytes")
    wasted = None
    if read is not None and written is not None and roof.least_bytes is not None:
        wasted = max(read + written - roof.least_bytes, 0)
    roof = replace(
        roof,
        memory_percent=memory,
        compute_percent=compute,
        dram_read_bytes=read,
        dram_write_bytes=written,
        flops=amount("flops") if roof.flops is None else roof.flops,
        percents=percents,
        occupancy_percent=percent("occupancy_percent"),
        l2_bytes=amount("l2_bytes"),
        wasted_bytes=wasted,
        counters={
            name: value
            for name, value in values.items()
            if reading.errors.get(name, 0) <= _MOST_RELATIVE_ERROR * value
        },
    )
    stated = {k: e for k, e in errors.items() if e and getattr(roof, k, None) is not None}
    is_known = any(figure is not None for figure in (memory, compute, read, written))
    return replace(roof, errors=stated, evidence="counters" if is_known else None)


def _is_surely_busier(
    side: Mapping[str, float], other: Mapping[str, float], errors: Mapping[str, float]
) -> bool:
    """Then it is the bound, though the other side's share is too rough to show."""
    least = max(value - errors[part] for part, value in side.items())
    most = max((value + errors[part] for part, value in other.items()), default=100)
    return least >= max(most, BUSY_PERCENT)


def _figures(found: Utilization) -> dict[str, float]:
    plain = {key: value for key, value in vars(found).items() if isinstance(value, int | float)}
    return {**plain, **found.memory, **found.compute}
