"""Where inside its kernels a program spends GPU time, from PC samples."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gputap.analysis.stall_reasons import in_plain_words, short_name
from gputap.losses import Data, describe
from gputap.model import Loss, Note
from gputap.store.pc_samples import Instruction, PcSamples
from gputap.store.reader import ProcessTrace

UNTIMED_SAMPLES = Note(
    "pc_sampling",
    "the time window does not apply to PC samples with no timestamp, such as those of continuous"
    " sampling: they cover the whole recording",
)


@dataclass(frozen=True)
class HotInstruction:
    """`source` is file:line. `stalls` counts samples by reason, where the GPU gave one."""

    kernel: str | None
    offset: int | None
    instruction: str | None
    source: str | None
    source_text: str | None
    samples: int
    stalls: dict[str, int]


@dataclass(frozen=True)
class HotLine:
    kernel: str | None
    source: str
    source_text: str | None
    samples: int
    stalls: dict[str, int]


@dataclass(frozen=True)
class GpuHotspots:
    gpu: list[HotInstruction]
    gpu_lines: list[HotLine]
    gpu_samples: int
    """All that have a PC."""
    gpu_losses: list[Loss]
    """Samples that have no PC, or whose PC could not be resolved, and why."""
    stall_reasons: dict[str, str]
    """The meaning of each key of `stalls`."""
    notes: list[Note]


@dataclass(frozen=True)
class GpuSamples:
    """Those of one process."""

    stalls: dict[Instruction, Counter[str]]
    losses: list[Loss]
    notes: list[Note]


def gpu_hotspots(processes: Sequence[ProcessTrace]) -> GpuHotspots:
    return combine_gpu_samples(list(map(gpu_samples_of, processes)))


def combine_gpu_samples(parts: Sequence[GpuSamples]) -> GpuHotspots:
    instructions: dict[Instruction, Counter[str]] = defaultdict(Counter)
    for part in parts:
        for place, stalls in part.stalls.items():
            instructions[place].update(stalls)
    lines: dict[tuple[str | None, str, str | None], Counter[str]] = defaultdict(Counter)
    for place, stalls in instructions.items():
        if place.source:
            lines[place.kernel, place.source, place.source_text].update(stalls)

    hot = [
        HotInstruction(i.kernel, i.offset, i.text, i.source, i.source_text, s.total(), _named(s))
        for i, s in instructions.items()
    ]
    hot_lines = [HotLine(*line, stalls.total(), _named(stalls)) for line, stalls in lines.items()]
    reasons = sorted({reason for instruction in hot for reason in instruction.stalls})
    return GpuHotspots(
        gpu=sorted(hot, key=lambda i: (-i.samples, i.kernel or "", i.offset or 0)),
        gpu_lines=sorted(hot_lines, key=lambda line: (-line.samples, line.source)),
        gpu_samples=sum(instruction.samples for instruction in hot),
        gpu_losses=_merged(loss for part in parts for loss in part.losses),
        stall_reasons={reason: in_plain_words(reason) for reason in reasons},
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def gpu_samples_of(process: ProcessTrace) -> GpuSamples:
    counts: dict[Instruction, Counter[str]] = defaultdict(Counter)
    samples = PcSamples(process)
    totals: Counter[int] = Counter()
    for chunk in samples.chunks():
        keys, inverse = np.unique(chunk.instruction << 32 | chunk.stall, return_inverse=True)
        sums = np.bincount(inverse, chunk.count).astype(np.int64)
        totals.update(dict(zip(keys.tolist(), sums.tolist(), strict=True)))
    for key, count in totals.items():
        number, stall = divmod(key, 1 << 32)
        # Each process, GPU and load numbers the same code differently.
        instruction = replace(samples.instructions[number], code_object=None)
        counts[instruction][short_name(process.names[stall])] += count
    losses = [loss for loss in process.losses if describe(loss.name).affects == Data.PC_SAMPLES]
    notes = [UNTIMED_SAMPLES] if escapes_window(process) else []
    return GpuSamples(counts, losses, notes + process.notes)


def escapes_window(process: ProcessTrace) -> bool:
    """Whether a time window is selected, and there are PC samples that it cannot apply to."""
    tables = process.tables
    return bool(
        tables.window
        and tables.has("gputap_pc_sample")
        and tables.unselected().select("1", "gputap_pc_sample", "timestamp IS NULL LIMIT 1")
    )


def _named(stalls: Counter[str]) -> dict[str, int]:
    return {reason: count for reason, count in stalls.most_common() if reason}


def _merged(losses: Iterable[Loss]) -> list[Loss]:
    merged: dict[str, Loss] = {}
    for loss in losses:
        earlier = merged.get(loss.name, replace(loss, count=0))
        merged[loss.name] = replace(earlier, count=earlier.count + loss.count)
    return sorted(merged.values(), key=lambda loss: -loss.count)
