"""Shows a `Memory`."""

from collections.abc import Sequence

from gputap.analysis.memory import GpuMemory, Memory, OutOfMemory
from gputap.analysis.memory.growth import Growth
from gputap.analysis.memory.holders import Holder
from gputap.model import format_size, format_time_left
from gputap.render.losses import show_losses
from gputap.render.page import Page

_HEADERS = [
    "GPU",
    "Process",
    "Peak",
    "Reserved",
    "At the start",
    "At the end",
    "Growth",
    "Capacity",
]
_FEW = 8


def render(memory: Memory, page: Page) -> None:
    is_many = len({gpu.pid for gpu in memory.gpus}) > 1
    if memory.out_of_memory:
        _show_error(memory.out_of_memory, page, is_many)
    for growth in memory.growth[:1]:
        _show_growth(growth, page, is_many)
    if not memory.gpus:
        page.paragraph("The trace has no allocations of GPU memory.")
    else:
        optional = ["Capacity", "Reserved", "At the start", "Process"]
        page.table("Memory", _HEADERS, memory.gpus, lambda g: _row(g, is_many), optional=optional)
        _show_peak(memory, memory.gpus[0], page, is_many)
    show_losses(page, "memory", memory.losses, memory.notes, shares=memory.loss_shares)


def _label(owner: GpuMemory | Growth | OutOfMemory, is_many: bool) -> str:
    return f"GPU {owner.gpu}" + f" ({_process(owner)})" * is_many


def _process(owner: GpuMemory | Growth | OutOfMemory) -> str:
    return f"pid {owner.pid}" if owner.rank is None else f"rank {owner.rank}"


def _size(size: int | None) -> str | None:
    return None if size is None else format_size(size)


def _row(gpu: GpuMemory, is_many: bool) -> list[object]:
    sizes = gpu.peak_bytes, gpu.peak_reserved_bytes, gpu.before_bytes, gpu.final_bytes
    more = gpu.growth_bytes or None, gpu.capacity_bytes
    return [gpu.gpu, _process(gpu) if is_many else None, *map(_size, (*sizes, *more))]


def _show_error(error: OutOfMemory, page: Page, is_many: bool) -> None:
    text = f"{_label(error, is_many)} ran out of memory"
    text += f" {error.count:,} times, last" * (error.count > 1)
    text += f" when {error.where or 'the program'} asked for {format_size(error.requested_bytes)}."
    if error.allocated_bytes is not None and error.reserved_bytes is not None:
        text += f" Tensors held {format_size(error.allocated_bytes)}"
        text += f" of the {format_size(error.reserved_bytes)} reserved."
        if error.reserved_bytes - error.allocated_bytes >= error.requested_bytes:
            text += " The free part was too fragmented: try expandable_segments:True."
        if (earlier := error.allocated_bytes - sum(h.live_bytes for h in error.holders)) > 0:
            text += f" {format_size(earlier)} was allocated before the recording."
    page.paragraph(text)
    _show_holders(page, "Held at the error", "Line", error.holders, _FEW)


def _show_growth(growth: Growth, page: Page, is_many: bool) -> None:
    text = f"{_label(growth, is_many)} grows by {format_size(growth.bytes_per_second)} a second"
    if growth.bytes_per_step:
        text += f", {format_size(growth.bytes_per_step)} a step"
    if growth.time_left_ns is not None:
        text += f", and would be full within {format_time_left(growth.time_left_ns)}"
    page.paragraph(f"{text}.")
    _show_holders(page, "What grows", "Line", growth.sites, _FEW)


def _show_peak(memory: Memory, gpu: GpuMemory, page: Page, is_many: bool) -> None:
    title = "Alive at the peak" + f" of {_label(gpu, is_many)}" * (len(memory.gpus) > 1)
    for header, holders, top in (
        ("Line", memory.sites, page.top),
        ("Module", memory.modules, _FEW),
        ("Phase", memory.phases, _FEW),
    ):
        its = [h for h in holders if (h.pid, h.gpu) == (gpu.pid, gpu.gpu)]
        _show_holders(page, f"{title}, by {header.lower()}", header, its, top)
    if gpu.unknown_bytes:
        size = format_size(gpu.unknown_bytes)
        page.paragraph(f"Another {size} of the peak was allocated before the recording began.")
    if gpu.source == "runtime":
        unseen = " What was allocated before the recording is not counted." * (
            gpu.before_bytes is None
        )
        page.paragraph(f"These are the runtime's allocations, not a framework's tensors.{unseen}")


def _show_holders(page: Page, title: str, header: str, holders: Sequence[Holder], top: int) -> None:
    def row(holder: Holder) -> list[object]:
        return [holder.where, holder.operator, format_size(holder.live_bytes), f"{holder.blocks:,}"]

    if holders:
        headers = [header, "Top operator", "Size", "Blocks"]
        shown = min(top, page.top)
        page.table(title, headers, holders, row, optional=headers[1:2], wrapped=[header], top=shown)
