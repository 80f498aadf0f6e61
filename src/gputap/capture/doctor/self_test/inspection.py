"""Checks a recording of the self-test's program against what that program does."""

import numpy as np

from gputap.capture.doctor.self_test.program import BLOCKS, KERNEL, LAUNCHES, RESULT_BYTES, THREADS
from gputap.model import Check, format_size
from gputap.store.columns import Kernels, Regions, distinct_rows, find_rows
from gputap.store.pc_samples import PcSamples
from gputap.store.reader import ProcessTrace

# A GPU's clock is matched to the host's only so well.
_CLOCK_SLACK_NS = 100_000


def inspect(process: ProcessTrace, has_samples: bool) -> list[Check]:
    every, sizes = process.kernels_with("grid_size_x", "workgroup_size_x")
    is_ours = every.name == process.code(KERNEL)
    kernels = every.take(is_ours)
    shapes = distinct_rows(sizes["grid_size_x"][is_ours], sizes["workgroup_size_x"][is_ours])[1]
    # Some samples are always lost, as a kernel starts or ends.
    is_whole = all(loss.name.startswith("pc_samples_") for loss in process.losses)
    losses = [f"{loss.count} {loss.name} ({loss.detail})" for loss in process.losses]
    return [
        _calls(process),
        Check(
            "kernels",
            len(kernels) == LAUNCHES and shapes == [[BLOCKS * THREADS, THREADS]],
            f"{len(kernels)} of {LAUNCHES}; grid and block {shapes}",
        ),
        _times(process, kernels),
        _copy(process),
        *([_samples(process)] if has_samples else []),
        Check("nothing lost", is_whole, "; ".join(losses) or "no loss"),
    ]


def _named(process: ProcessTrace, ending: str) -> Regions:
    regions = process.regions
    codes = [c for c in np.unique(regions.name).tolist() if process.names[c].endswith(ending)]
    return regions.take(np.isin(regions.name, codes))


def _calls(process: ProcessTrace) -> Check:
    launches = _named(process, "LaunchKernel")
    events = {
        int(event): value
        for chunk in process.arguments(["event", "hEvent"])
        for event, value in zip(chunk[0], chunk[2].tolist(), strict=True)
    }
    record, wait = (
        [events.get(event) for event in _named(process, name).event_id.tolist()]
        for name in ("EventRecord", "StreamWaitEvent")
    )
    return Check(
        "calls",
        len(launches) == LAUNCHES and len(record) == 1 and record == wait and all(record),
        f"{len(launches)} of {LAUNCHES} launches; event recorded {record}, waited for {wait}",
    )


def _times(process: ProcessTrace, kernels: Kernels) -> Check:
    launches, syncs = _named(process, "LaunchKernel"), _named(process, "StreamSynchronize")
    rows = find_rows(launches.stack_id, kernels.stack_id)
    if len(kernels) == 0 or len(syncs) == 0 or np.any(rows < 0):
        return Check("times", False, f"{np.sum(rows >= 0)} kernels are tied to their launch")
    after_launch = int(np.min(kernels.start - launches.start[rows]))
    before_return = int(syncs.end.max() - kernels.end.max())
    return Check(
        "times",
        min(after_launch, before_return) > -_CLOCK_SLACK_NS
        and bool(np.all(kernels.end > kernels.start)),
        f"kernels start at least {after_launch} ns after their launch, and end"
        f" {before_return} ns before the wait for them does",
    )


def _copy(process: ProcessTrace) -> Check:
    if copied := int(process.copies.size.sum()):
        return Check("copy", copied == RESULT_BYTES, format_size(copied))
    names = (process.names[code] for code in np.unique(process.kernels.name).tolist())
    by_kernel = next((name for name in names if name.startswith("__amd_rocclr_copy")), None)
    return Check(
        "copy", bool(by_kernel), f"made by the kernel {by_kernel}" if by_kernel else "none"
    )


def _samples(process: ProcessTrace) -> Check:
    samples, total, ours, with_text = PcSamples(process), 0, 0, 0
    for chunk in samples.chunks():
        for index, count in zip(chunk.instruction.tolist(), chunk.count.tolist(), strict=True):
            instruction = samples.instructions[index]
            total += count
            ours += count * (instruction.kernel == KERNEL)
            with_text += count * bool(instruction.text)
    found = f"{total}, {ours} in the kernel, {with_text} with their instruction"
    return Check("PC samples", ours > 0, found)
