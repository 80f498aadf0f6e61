"""Tells a slow kernel from one that is at its limit, by the roofline."""

from collections.abc import Sequence
from dataclasses import dataclass

from gputap.analysis.roofline.bounds import ROOF_PERCENT, KernelRoof
from gputap.model import format_size

# What a kernel must be able to save. A library's is tuned already, so that much of its peak may be
# out of any kernel's reach.
_FAR_FROM_ROOF, _LIBRARY_FAR_FROM_ROOF = 0.3, 0.75
_IDLE_PERCENT, _SHOWN_PERCENT = 30, 5
_FIXES = {
    "memory": "Move less: coalesce its accesses, or reuse data in shared memory.",
    "compute": "Do less arithmetic, or do it in a smaller type.",
    "latency": "Its warps mostly wait: coalesce its accesses, and keep more of them in flight.",
    "grid": "Launch more blocks, with less work in each.",
}


@dataclass(frozen=True)
class Headroom:
    saving: float
    """The share of their time that some kernels would save at their roofs."""
    worst: KernelRoof
    is_library: bool

    @property
    def is_at_limit(self) -> bool:
        return self.saving < _FAR_FROM_ROOF

    @property
    def is_fault(self) -> bool:
        if self.is_library:
            return self.saving >= _LIBRARY_FAR_FROM_ROOF and self.worst.bound != "latency"
        return not self.is_at_limit

    @property
    def percent(self) -> float:
        return ROOF_PERCENT * (1 - self.saving)

    @property
    def fix(self) -> str:
        return "" if self.is_library else _FIXES[self.worst.bound or "latency"]

    @property
    def evidence(self) -> str:
        roof, sentences = self.worst, []
        if roof.bound == "grid":
            units = roof.multiprocessors
            gpu = f", on a GPU with {units} multiprocessors" if units else ""
            sentences.append(f"Its grid has {roof.blocks:,} blocks{gpu}.")
        if roof.percents:
            shares = (
                f"{part} {share:.0f}%"
                for part, share in roof.percents.items()
                if part in ("DRAM", roof.limit) or share >= _SHOWN_PERCENT
            )
            sentences.append(f"Of the peaks, by its {roof.evidence}: {', '.join(shares)}.")
        if _wasted_share(roof):
            sentences.append(f"{format_size(roof.wasted_bytes or 0)} a call is wasted traffic.")
        return " ".join(sentences)


def headroom(every: Sequence[KernelRoof], is_library: bool) -> Headroom | None:
    """None unless the roofline knows most of their time."""
    roofs = [roof for roof in every if roof.gain_ns is not None]
    known_ns = sum(roof.total_ns for roof in roofs)
    if known_ns <= sum(roof.total_ns for roof in every) / 2:
        return None

    def saved_ns(roof: KernelRoof) -> float:
        share = _wasted_share(roof) if is_library else max(_wasted_share(roof), _cache_share(roof))
        return max(roof.gain_ns or 0, share * roof.total_ns)

    return Headroom(sum(map(saved_ns, roofs)) / known_ns, max(roofs, key=saved_ns), is_library)


def _wasted_share(roof: KernelRoof) -> float:
    """Of the traffic of a kernel that memory bounds, if that is most of it."""
    traffic = (roof.dram_read_bytes or 0) + (roof.dram_write_bytes or 0)
    share = (roof.wasted_bytes or 0) / max(traffic, 1)
    return share if roof.bound == "memory" and share > 0.5 else 0


def _cache_share(roof: KernelRoof) -> float:
    """Uncoalesced accesses keep the caches at their peak while little data moves."""
    if roof.compute_percent is None:
        return 0
    useful = max(roof.percents.get("DRAM", 0), roof.compute_percent)
    is_cache = roof.bound == "memory" and roof.limit in ("L1", "L2")
    return 1 - useful / ROOF_PERCENT if is_cache and useful < _IDLE_PERCENT else 0
