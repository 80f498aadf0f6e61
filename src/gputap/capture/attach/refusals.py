"""Says why a process cannot be reached, as observed, and what to do about it."""

import os
from contextlib import suppress
from pathlib import Path

from gputap.capture import proc
from gputap.capture.launch.environment import COLLECTOR, STANDBY
from gputap.capture.permissions.privileges import has_capability, kernel_setting
from gputap.errors import AttachError

STANDBY_REMEDY = "start it with `gputap run --standby`, which needs no ptrace"
_SANITIZED = "uses ThreadSanitizer, which a foreign thread would crash; rebuild it without"


def check_exists(pid: int) -> None:
    stat = proc.Stat.read(pid) if pid > 0 else None
    if stat is None:
        raise AttachError(f"there is no process {pid}")
    if stat.is_dead:
        raise AttachError(f"process {pid} has ended: it is a zombie")
    if (leader := proc.status(pid).get("Tgid", str(pid))) != str(pid):
        raise AttachError(f"{pid} is a thread; attach to its process, {leader}")
    if stat.state == "T":
        raise AttachError(f"process {pid} is stopped; continue it first (kill -CONT {pid})")
    try:
        Path(f"/proc/{proc.live_id(pid)}/exe").readlink()
    except PermissionError:
        raise AttachError(_why_denied(pid)) from None
    except FileNotFoundError:
        raise AttachError(f"process {pid} runs no program: it is ending, or the kernel's") from None


def check_injectable(pid: int) -> None:
    live = proc.live_id(pid)
    status = proc.status(live)
    if (tracer := status.get("TracerPid", "0")) != "0":
        name = proc.status(int(tracer)).get("Name", "?")
        raise AttachError(f"process {pid} is traced by {name} ({tracer}); detach that first")
    files = proc.mapped_files(pid)
    collector = proc.environment(live).get(COLLECTOR)
    if (
        any("gputap-recording" in f for f in files)
        and proc.in_root(live, collector or "/").is_socket()
    ):
        raise AttachError(under_run(pid))
    _check_program(pid, Path(f"/proc/{live}/exe"))
    if any("libtsan" in path or "libclang_rt.tsan" in path for path in files):
        raise AttachError(f"process {pid} {_SANITIZED}")
    if "shstk" in status.get("x86_Thread_features", ""):
        raise AttachError(f"process {pid} has a shadow stack; {STANDBY_REMEDY}")
    if status.get("Seccomp") == "1":
        raise AttachError(f"process {pid} is in strict seccomp mode, and may start no thread")


def is_go_program(pid: int) -> bool:
    from elftools.elf.elffile import ELFFile

    with Path(f"/proc/{proc.live_id(pid)}/exe").open("rb") as file:
        return ELFFile(file).get_section_by_name(".go.buildinfo") is not None


def with_standby_advice(pid: int, refusal: str) -> str:
    """Advising --standby would not help a process that is on standby already."""
    if STANDBY not in proc.environment(proc.live_id(pid)):
        return refusal
    advice = "wait until its GPU runtime has started, or use `gputap run --standby-threads`"
    if STANDBY_REMEDY in refusal:
        return refusal.replace(STANDBY_REMEDY, advice)
    return f"{refusal}, or {advice}" if "traced by" in refusal else refusal


def under_run(pid: int) -> str:
    return f"process {pid} is already being recorded, by `gputap run`"


def why_ptrace_failed(pid: int) -> str:
    scope = kernel_setting("yama/ptrace_scope") or 0
    if scope == 3:
        cause, remedy = "Yama forbids all ptrace until reboot (ptrace_scope is 3)", ""
    elif scope and not has_capability("SYS_PTRACE"):
        cause = f"Yama restricts ptrace (kernel.yama.ptrace_scope is {scope})"
        remedy = "use sudo, or `sysctl kernel.yama.ptrace_scope=0`, or "
    elif proc.status(os.getpid()).get("Seccomp") == "2":
        cause = "ptrace is refused, and gputap runs under a seccomp filter"
        remedy = "give the container --cap-add SYS_PTRACE, or attach from the host, or "
    elif not has_capability("SYS_PTRACE"):
        cause, remedy = "ptrace is refused, and gputap lacks CAP_SYS_PTRACE", "use sudo, or "
    else:
        cause, remedy = "ptrace is refused, perhaps by SELinux or AppArmor", ""
    return f"cannot trace process {pid}: {cause}; {remedy}{STANDBY_REMEDY}"


def why_memory_is_closed(pid: int) -> str:
    if scope := kernel_setting("yama/ptrace_scope"):
        with suppress(OSError):
            Path(f"/proc/{pid}/exe").readlink()  # Yama lets this through, unlike the other checks.
            return (
                f"cannot read process {pid}: Yama restricts it (kernel.yama.ptrace_scope is"
                f" {scope}); use sudo, or `sysctl kernel.yama.ptrace_scope=0`"
            )
    return _why_denied(pid)


def _why_denied(pid: int) -> str:
    owner = (proc.status(pid).get("Uid") or "?").split()[0]
    if owner == str(os.geteuid()):
        cause = "it is not dumpable, or has capabilities that we lack,"
    else:
        cause = f"it belongs to user {owner},"
    return (
        f"no permission for process {pid}: {cause} and gputap lacks CAP_SYS_PTRACE; use sudo, or"
        " give the container --cap-add SYS_PTRACE"
    )


def _check_program(pid: int, program: Path) -> None:
    from elftools.elf.elffile import ELFFile

    with program.open("rb") as file:
        elf = ELFFile(file)
        machine = elf["e_machine"]
        loaders = [segment.get_interp_name() for segment in elf.iter_segments("PT_INTERP")]
        # A static ThreadSanitizer exports its interceptors, and no other sanitizer has this one.
        tables = elf.iter_sections("SHT_GNU_HASH")
        symbols = [table.get_symbol("pthread_spin_trylock") for table in tables]
    if any(symbol and symbol["st_shndx"] != "SHN_UNDEF" for symbol in symbols):
        raise AttachError(f"process {pid} {_SANITIZED}")
    if machine != "EM_X86_64":
        raise AttachError(f"process {pid} is not an x86-64 program ({machine})")
    name = loaders[0] if loaders else program.readlink().name
    if "ld-musl" in name:
        raise AttachError(
            f"process {pid} uses musl, and the agent needs glibc; rebuild it with that"
        )
    if not loaders and not name.startswith("ld-"):
        raise AttachError(
            f"process {pid} is statically linked, so it cannot load the agent; link it dynamically"
        )
