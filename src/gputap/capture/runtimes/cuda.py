"""NVIDIA's CUDA, recorded through CUPTI."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath

from gputap import _native
from gputap.capture.permissions.privileges import has_capability
from gputap.capture.runtimes.cuda_counters import BUSY_FIX, Availability, CounterQuery, reserve
from gputap.model import Check

_DRIVER_PARAMETERS = Path("/proc/driver/nvidia/params")


def launch_variables() -> Mapping[str, str]:
    return {"CUDA_INJECTION64_PATH": str(_native.library_path("cuda"))}


def agent_options() -> dict[str, str]:
    return {"cupti_folders": ":".join(dict.fromkeys(str(p.parent) for p in cupti_libraries()))}


def is_loaded(mapped_files: Sequence[str]) -> bool:
    # Starting CUPTI before the program starts CUDA would start it, and break a later fork.
    names = {PurePosixPath(path).name for path in mapped_files}
    has_device = any(re.fullmatch(r"nvidia(ctl|\d+|-uvm)|libdxcore\.so", name) for name in names)
    return has_device and any(name.startswith("libcuda.so") for name in names)


def cupti_libraries() -> list[Path]:
    """Of our extras, then of a toolkit. A copy in the program, or beside its runtime, wins."""
    toolkits = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")] + ["/usr/local/cuda"]
    places = [(Path(folder), "nvidia/*/lib") for folder in sys.path if folder]
    places += [(Path(t), part) for t in toolkits if t for part in ("extras/CUPTI/lib64", "lib64")]
    found = (p for root, part in places for p in sorted(root.glob(f"{part}/libcupti.so.1[23]")))
    return list(dict.fromkeys(path for path in found if path.is_absolute()))


def checks() -> list[Check]:
    cuptis = cupti_libraries()
    return [
        _check_driver(),
        Check(
            "CUPTI",
            bool(cuptis),
            ", ".join(map(str, cuptis)) or "none of our own; a program's own copy is used",
            "pip install 'gputap[cuda13]', or 'gputap[cuda12]' for a driver before 580",
        ),
        _check_sampling_permission(),
        *_check_counters(cuptis),
    ]


def _check_driver() -> Check:
    import pynvml

    try:
        pynvml.nvmlInit()
        cuda = pynvml.nvmlSystemGetCudaDriverVersion()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        gpus = ", ".join(map(pynvml.nvmlDeviceGetName, handles)) or "no GPU"
        driver = pynvml.nvmlSystemGetDriverVersion()
        pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        remedy = "install NVIDIA's driver; in a container, pass the GPU in (docker run --gpus all)"
        return Check("NVIDIA driver", False, str(error), remedy)
    return Check(
        "NVIDIA driver", True, f"{driver}, CUDA {cuda // 1000}.{cuda % 1000 // 10}; {gpus}"
    )


def _check_counters(cuptis: Sequence[Path]) -> list[Check]:
    checks = []
    with closing(CounterQuery()) as query:
        for index, gpu in enumerate(_gpu_uuids()):
            found = Availability("busy", "by another gputap")
            if reservation := reserve(gpu):
                with reservation:
                    found = query.ask(gpu, cuptis)
            is_busy = found.state == "busy"
            checks.append(
                Check(
                    f"counters of GPU {index}",
                    found.state == "free",
                    f"{found.state} ({found.cause})" if found.cause else found.state,
                    BUSY_FIX if is_busy else "PC sampling needs this check, or --force-pc-sampling",
                )
            )
    return checks


def _gpu_uuids() -> list[str]:
    import pynvml

    try:
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        uuids = list(map(pynvml.nvmlDeviceGetUUID, handles))
        pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return []
    return uuids


def _check_sampling_permission() -> Check:
    name = "NVIDIA PC sampling"
    if not _DRIVER_PARAMETERS.exists():
        return Check(name, False, "no driver to ask", "install NVIDIA's driver")
    is_restricted = "RmProfilingAdminOnly: 1" in _DRIVER_PARAMETERS.read_text()
    is_allowed = not is_restricted or has_capability("SYS_ADMIN") or has_capability("PERFMON")
    return Check(
        name,
        is_allowed,
        "only for administrators" if is_restricted else "open to all users",
        "run the program with CAP_SYS_ADMIN, or load the driver with"
        " NVreg_RestrictProfilingToAdminUsers=0",
    )
