"""The words that all layers share: what a trace holds, and how times and sizes are written."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

NULL = -(2**63)
"""Stands for SQL's NULL in a column of integers."""

API_CATEGORIES = frozenset({"cuda_api", "hip_api", "hsa_api", "rccl_api"})
MARKER_CATEGORY = "marker_api"

# A launcher inside another, such as torchrun under srun, comes first.
RANK_VARIABLES = (
    *("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK"),
    *("PALS_RANKID", "FLUX_TASK_RANK", "SLURM_PROCID"),
)
WORLD_SIZE_VARIABLES = (
    *("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"),
    *("FLUX_JOB_SIZE", "SLURM_NTASKS"),
)
SNAPSHOT_FOLDER = "hang-%Y%m%d-%H%M%S"
"""Where a flight recorder saves its window when `hang` asks."""
OUT_OF_MEMORY_FOLDER = "oom-%Y%m%d-%H%M%S"
"""And where it saves it when GPU memory runs out."""
SAMPLING_CATEGORIES = ("timer_sampling", "overflow_sampling")
"""rocprof-sys stores each frame of a CPU sample as a region of one of these."""
EXPORT_FORMATS = ("pftrace", "csv", "otf2", "speedscope", "pprof", "rocpd")
MOST_COUNTERS_IN_A_SET = 32
"""Of the hardware counters that are sampled together."""
_LONGEST_COMMAND = 60
PAGE_MIGRATION = "PAGE_MIGRATION"
"""How the name of such a copy begins."""

_COLLECTIVES = {
    "NCCL": re.compile(r"nccl|rccl|msccl"),
    "DeepEP": re.compile(r"deep_ep::.*::(cached_)?(notify_)?(dispatch|combine|notify)$"),
    # vLLM, SGLang and AITER; TensorRT-LLM, FlashInfer and XLA; PyTorch's symmetric memory.
    "custom": re.compile(
        r".*(cross_device_reduce|quickreduce::|(one|two)_?shot_?all_?reduce|allreduce_fusion"
        r"|(vllm|sglang|aiter|tensorrt_llm|flashinfer|gpu)::.*all_?reduce|multimem_all_)",
        re.IGNORECASE,
    ),
}


@dataclass(frozen=True)
class Process:
    guid: str
    pid: int
    ppid: int | None
    host: str
    command: str
    start_ns: int | None
    end_ns: int | None
    rank: int | None


@dataclass(frozen=True)
class Thread:
    row: int
    system_tid: int
    name: str | None
    start_ns: int | None
    end_ns: int | None
    internal_id: int
    sequent_id: int | None
    is_tool: bool = False
    pthread: int | None = None
    parent: int | None = None
    """The `row` of the thread that made it."""
    predates: bool = False
    cpu_ns: int | None = None


@dataclass(frozen=True)
class Agent:
    """A CPU or a GPU. `index` counts from zero among those of its type."""

    row: int
    type: str
    index: int
    name: str


@dataclass(frozen=True)
class Frame:
    function: str
    file: str | None = None
    line: int | None = None
    module: str | None = None
    kind: Literal["python", "native", "inlined", "inferred", "module"] = "python"
    """`inferred` is a Python frame of another thread, for which this one seems to work. `module`
    is a call of an nn.Module, with its path as `function` and its class as `module`."""

    @property
    def source(self) -> str | None:
        """`file:line`, as far as they are known."""
        return f"{self.file}:{self.line}" if self.file and self.line else self.file

    def __str__(self) -> str:
        place = self.source or self.module
        text = f"{self.function} ({place})" if place else self.function
        return f"{text} [inferred]" if self.kind == "inferred" else text


GARBAGE_COLLECTION = Frame("(garbage collection)", kind="native")
"""In a CPU sample, on top of the Python frame that set off a collection."""


@dataclass(frozen=True)
class HardwareCounter:
    name: str
    """The vendor's."""
    unit: str = ""
    is_sum: bool = True
    """Whether a sample holds the amount within it, and not a mean such as a share of a peak."""
    title: str = ""
    """A short name, for one of the default counters."""
    description: str = ""


@dataclass(frozen=True)
class Loss:
    """Something that was dropped, cut or could not be seen."""

    name: str
    count: int
    detail: str = ""


@dataclass(frozen=True)
class Note:
    """A fact about a recording that the user should know, such as what stays after a detach."""

    topic: str
    text: str


@dataclass(frozen=True)
class Check:
    """One line of `gputap doctor`: what was seen and, if something lacks, how to get it."""

    name: str
    ok: bool
    found: str
    remedy: str = ""


def collective_library(kernel: str) -> str | None:
    """Which kind of library a communication kernel is from. None for one that only computes."""
    function = re.split(r"[<(]", kernel.replace("(anonymous namespace)", ""), maxsplit=1)[0]
    function = function.removeprefix("void ")
    return next((name for name, known in _COLLECTIVES.items() if known.match(function)), None)


def is_collective_kernel(name: str) -> bool:
    return collective_library(name) is not None


def is_page_migration(copy: str) -> bool:
    """Unified memory moves pages on a fault, so such a copy has no place in a stream's order."""
    return copy.startswith(PAGE_MIGRATION)


def first_number(environment: Mapping[str, str], variables: Sequence[str]) -> int | None:
    values = (environment.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdecimal()), None)


def format_duration(nanoseconds: float) -> str:
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if abs(nanoseconds) >= scale:
            return f"{nanoseconds / scale:,.2f} {unit}"
    return f"{nanoseconds:.0f} ns"


def format_time_left(nanoseconds: float) -> str:
    for unit, seconds in (("days", 86400), ("h", 3600), ("min", 60)):
        if nanoseconds >= 2e9 * seconds:
            return f"{nanoseconds / 1e9 / seconds:,.0f} {unit}"
    return f"{nanoseconds / 1e9:.0f} s"


def format_size(size: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if abs(size) >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size:.0f} B"


def decode_text(raw: bytes) -> str:
    """Bytes from a program or a trace as text. What is not UTF-8 stays visible as an escape."""
    return raw.decode("utf-8", "backslashreplace")


def preferred_name(python_name: str | None, system_name: str | None) -> str | None:
    """Python's name for a thread, unless it is a stock one and the kernel's says more."""
    is_stock = python_name == "MainThread" and not (system_name or "python").startswith("python")
    is_foreign = (python_name or "").startswith("Dummy-")
    return system_name if is_stock or is_foreign else python_name or system_name


def process_label(process: Process, with_host: bool = False) -> str:
    program, _, rest = process.command.partition(" ")
    command = f"{PurePosixPath(program).name} {rest}".strip() or "Process"
    if len(command) > _LONGEST_COMMAND:
        command = command[: _LONGEST_COMMAND - 1] + "…"
    rank = "" if process.rank is None else f"Rank {process.rank}: "
    return rank + command + (f" on {process.host}" if with_host else "")


def thread_label(process: Process, thread: Thread) -> str:
    """Without its id, which each format adds, and which is all of rocprof-sys's names."""
    if thread.name and thread.name != f"Thread {thread.system_tid}":
        return thread.name
    return "Main thread" if thread.system_tid == process.pid else "Thread"
