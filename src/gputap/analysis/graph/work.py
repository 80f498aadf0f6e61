"""Kernels and copies as one table, each with the call that issued it."""

from dataclasses import dataclass, fields

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.calls import Calls
from gputap.analysis.graph.search import Mask
from gputap.model import NULL
from gputap.store.columns import Work
from gputap.store.reader import ProcessTrace


@dataclass(frozen=True)
class GpuWork(Work):
    """Sorted by start."""

    is_kernel: Mask
    call: Ints
    """A row of `Calls`, or -1 if the trace lacks the call."""


def read_work(process: ProcessTrace, calls: Calls) -> GpuWork:
    kernels, copies = process.kernels, process.copies
    columns = {
        field.name: np.concatenate([getattr(kernels, field.name), getattr(copies, field.name)])
        for field in fields(Work)
    }
    is_kernel = np.arange(len(kernels) + len(copies)) < len(kernels)
    work = GpuWork(**columns, is_kernel=is_kernel, call=calls.find(columns["stack_id"]))
    order = np.lexsort((work.stack_id, work.start))
    return work.take(order[((work.start != NULL) & (work.end >= work.start))[order]])
