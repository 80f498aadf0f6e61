"""Shows `Hotspots`."""

from pathlib import PurePosixPath

from gputap.analysis.hotspots import HotFunction, Hotspots
from gputap.analysis.thread_times import ThreadTime
from gputap.model import format_duration
from gputap.render.gpu_hotspots import render_gpu
from gputap.render.losses import show_losses
from gputap.render.page import Name, Page

_THREAD_COLUMNS = {
    "Running": "running_ns",
    "Waiting": "waiting_ns",
    "For a CPU": "waiting_for_cpu_ns",
    "For the GIL": "waiting_for_gil_ns",
    "Holding the GIL": "holding_gil_ns",
}


def render(found: Hotspots, page: Page, *, gpu: bool = True) -> None:
    """Without `gpu`, it leaves out the tables of PC samples."""
    _functions(found, page)
    _threads(found.threads, page)
    if gpu:
        render_gpu(found, page)
    if not (found.cpu or found.threads or found.gpu or found.gpu_losses):
        page.paragraph("No samples. Record with --cpu-sampling HZ or --pc-sampling.")
    details = {loss.name: loss.detail for loss in found.gpu_losses}
    show_losses(
        page, "hotspots", found.losses, found.notes, shares=found.loss_shares, details=details
    )


def _functions(found: Hotspots, page: Page) -> None:
    def row(hot: HotFunction) -> list[str | None]:
        shares = (f"{samples / found.cpu_samples:.1%}" for samples in (hot.self, hot.total))
        return [*shares, Name(hot.function), hot.source and PurePosixPath(hot.source).name]

    for kind in ("Python", "native"):
        if functions := [hot for hot in found.cpu if hot.kind == kind.lower() and hot.self]:
            title = f"Hottest {kind} functions, of {found.cpu_samples:,} samples"
            page.table(title, ["Self", "Total", "Function", "Where"], functions, row)


def _threads(threads: list[ThreadTime], page: Page) -> None:
    columns = {
        header: field
        for header, field in _THREAD_COLUMNS.items()
        if any(getattr(thread, field) is not None for thread in threads)
    }

    def row(thread: ThreadTime) -> list[object]:
        times = (getattr(thread, field) for field in columns.values())
        return [thread.system_tid, thread.name, *(format_duration(t) if t else None for t in times)]

    if threads:
        headers = ["Thread", "Name", *columns]
        page.table(
            "Busiest threads", headers, threads, row, optional=["For a CPU", "Holding the GIL"]
        )
