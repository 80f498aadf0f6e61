"""Describes a process when its recording starts, and names its database."""

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from gputap import _native
from gputap.capture import proc
from gputap.capture.options import RecordOptions
from gputap.errors import UsageError
from gputap.model import RANK_VARIABLES, WORLD_SIZE_VARIABLES, first_number
from gputap.spool.folder import Facts

# People publish these files, and an environment holds keys and addresses.
_PUBLISHABLE = frozenset(
    {
        *RANK_VARIABLES,
        *WORLD_SIZE_VARIABLES,
        *("LOCAL_RANK", "LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"),
        *("CUDA_VISIBLE_DEVICES", "CUDA_LAUNCH_BLOCKING", "CUDA_MODULE_LOADING"),
        *("CUDA_DEVICE_MAX_CONNECTIONS", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
        *("HIP_LAUNCH_BLOCKING", "GPU_MAX_HW_QUEUES", "OMP_NUM_THREADS", "NCCL_ALGO", "NCCL_PROTO"),
    }
)
_PLACEHOLDER = re.compile(r"%(?:env|q)\{(\w+)\}%?|\$ENV\{(\w+)\}|%(\w+)%|\{(\w+)\}|%([hpjrs])")
_SHORT_KEYS = {"h": "hostname", "p": "pid", "j": "job", "r": "rank", "s": "size"}
_LONGEST_NAME = 255
_LAUNCHED = time.localtime()


def describe(pid: int, name: str, options: RecordOptions, is_attached: bool) -> Facts:
    environment, command = proc.environment(pid), proc.command(pid)
    stat, system = proc.Stat.read(pid), os.uname()
    return Facts(
        version=_native.version(),
        name=expand(name, pid, command, {**os.environ, **environment}),
        machine={
            "hostname": system.nodename,
            "system_name": system.sysname,
            "release": system.release,
            "version": system.version,
            "hardware_name": system.machine,
        },
        pid=proc.own_id(pid, pid),
        ppid=stat.ppid if stat else None,
        command=command,
        environment={key: value for key, value in environment.items() if key in _PUBLISHABLE},
        options=options.for_agent(),
        start_ns=proc.now(),
        realtime_offset_ns=time.time_ns() - proc.now(),
        is_attached=is_attached,
        is_wanted_if_empty=False,
    )


def expand(pattern: str, pid: int, command: list[str], environment: Mapping[str, str]) -> str:
    """Fills in rocprofv3's placeholders. One that is not known stays as it is."""
    stat, rank = proc.Stat.read(pid), first_number(environment, RANK_VARIABLES)
    words = [re.sub(r"[^\w.-]", "_", word)[:64] for word in command]
    tag = re.sub(r"[^\w.-]", "_", PurePosixPath(command[0]).name) if command else ""
    ids = proc.status(pid)
    values: dict[str, object] = {
        "hostname": os.uname().nodename,
        "pid": pid,
        "ppid": stat.ppid if stat else 0,
        "pgid": (ids.get("NSpgid") or "0").split()[0],
        "psid": (ids.get("NSsid") or "0").split()[0],
        "job": environment.get("SLURM_JOB_ID", 0),
        "rank": rank or 0,
        "size": first_number(environment, WORLD_SIZE_VARIABLES) or 1,
        "nid": pid if rank is None else rank,
        "cwd": _working_directory(),
        "launch_date": time.strftime("%Y-%m-%d", _LAUNCHED),
        "launch_time": time.strftime("%Y-%m-%d_%H.%M", _LAUNCHED),
        "tag": tag,
        "argv": "_".join(words)[:128],
        "argt": "_".join([tag, *words[1:]])[:128],
        "args": "_".join(words[1:])[:128],
        **{f"arg{number}": word for number, word in enumerate(words)},
    }

    def value(match: re.Match[str]) -> str:
        if variable := match[1] or match[2]:
            return environment.get(variable, "")
        return str(values.get(match[3] or match[4] or _SHORT_KEYS[match[5]], match[0]))

    return _PLACEHOLDER.sub(value, pattern)


def has_placeholder(text: str) -> bool:
    return _PLACEHOLDER.search(text) is not None


def check_name(pattern: str, folder: Path) -> None:
    """Finds a name that cannot be written before the recording, not after it."""
    if "\0" in pattern:
        raise UsageError("the output name holds a NUL character")
    path = folder / f"{expand(pattern, os.getpid(), ['program'], os.environ)}_results.db"
    if any(len(os.fsencode(part)) > _LONGEST_NAME for part in path.parts):
        raise UsageError(f"the output name {pattern} is too long for a file")
    existing = next(parent for parent in path.parents if os.path.lexists(parent))
    if not existing.is_dir():
        raise UsageError(f"cannot write {path}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"cannot write {path}: {existing} is not writable")


def _working_directory() -> str:
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        return ""
