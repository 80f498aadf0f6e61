"""Writes a database of any size, shaped like a training run's: launches, and calls between them."""

from pathlib import Path

import numpy as np

from gputap._native.sqlite import Texts
from gputap.store.writer import DatabaseWriter, Machine, create_database

_BATCH = 100_000
_CALLS = ["cudaLaunchKernel", "cudaEventRecord", "cudaLaunchKernel", "cudaStreamWaitEvent"]
_PARAMETERS = ["func", "gridDim", "blockDim", "stream"]
_KERNELS, _STREAMS, _THREADS = 200, 4, 2


def write_trace(path: Path, calls: int, pid: int = 100) -> None:
    """Each call has four arguments, and every second one launches a kernel."""
    with create_database(path) as writer:
        describe(writer, pid)
        chance = np.random.default_rng(pid)
        for first in range(0, calls, _BATCH):
            _add_batch(writer, np.arange(first, min(first + _BATCH, calls)), chance)


def describe(writer: DatabaseWriter, pid: int) -> None:
    writer.describe_process(Machine("host"), pid, command="python train.py")
    writer.insert("rocpd_info_thread", id=range(_THREADS), tid=range(pid, pid + _THREADS))
    writer.insert("rocpd_info_agent", id=1, type="GPU", type_index=0, logical_index=0, name="GPU")
    writer.insert("rocpd_info_queue", id=0)
    writer.insert("rocpd_info_stream", id=range(_STREAMS))
    writer.insert("rocpd_info_code_object", id=1)
    names = [f"void at::native::kernel_{n}<float, 4>(float*, int)" for n in range(_KERNELS)]
    writer.insert(
        "rocpd_info_kernel_symbol", id=range(_KERNELS), code_object_id=1, display_name=names
    )


def _add_batch(writer: DatabaseWriter, number: np.ndarray, chance: np.random.Generator) -> None:
    count, start = len(number), 10**12 + number * 5_000
    events = writer.add_events(
        count, category_id=writer.string("CUDA_RUNTIME_API"), stack_id=number + 1
    )
    writer.insert(
        "rocpd_region",
        tid=number // 1000 % _THREADS,
        start=start,
        end=start + chance.integers(500, 4_000, count),
        name_id=writer.strings(_CALLS)[number % len(_CALLS)],
        event_id=events,
    )
    position = np.tile(np.arange(len(_PARAMETERS)), count)
    values = [f"{0x7F0000000000 + 256 * n:#x}" for n in range(1000)]
    writer.insert(
        "rocpd_arg",
        event_id=np.repeat(events, len(_PARAMETERS)),
        position=position,
        type="const void*",
        name=Texts.of(_PARAMETERS, position),
        value=Texts.of(values, chance.integers(0, len(values), len(position))),
    )
    launch, start = number[::2], start[::2] + 20_000
    shape = {"grid_size_x": 256 * chance.integers(1, 64, len(launch)), "workgroup_size_x": 256}
    shape |= {f"{kind}_size_{axis}": 1 for kind in ("grid", "workgroup") for axis in "yz"}
    writer.insert(
        "rocpd_kernel_dispatch",
        agent_id=1,
        queue_id=0,
        private_segment_size=0,
        group_segment_size=0,
        **shape,
        tid=launch // 1000 % _THREADS,
        kernel_id=chance.integers(0, _KERNELS, len(launch)),
        dispatch_id=launch // 2 + 1,
        stream_id=launch // 2 % _STREAMS,
        start=start,
        end=start + chance.integers(2_000, 30_000, len(launch)),
        event_id=writer.add_events(
            len(launch), category_id=writer.string("KERNEL_DISPATCH"), stack_id=launch + 1
        ),
    )
