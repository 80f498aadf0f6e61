"""Whether the kernel gives us perf events, and what to do if it does not."""

import errno
import os
from contextlib import closing

from gputap._native.sampler import Sampler
from gputap.capture import proc
from gputap.capture.permissions.privileges import has_capability, kernel_setting
from gputap.errors import GputapError
from gputap.model import Check

KERNEL_REMEDY = "to see it, use sudo, or `sysctl kernel.perf_event_paranoid=1`"
_CONTAINER_REMEDY = "give the container --cap-add PERFMON, or attach from the host"


def why_refused(error: int) -> tuple[str, str]:
    """The cause, as far as it can be seen, and the remedy."""
    level = kernel_setting("perf_event_paranoid")
    if level is None or error in (errno.ENOENT, errno.ENODEV, errno.EINVAL):
        return "this kernel or sandbox lacks them", "use a kernel with CONFIG_PERF_EVENTS"
    if level > 2 and error == errno.EACCES and not has_capability("SYS_ADMIN"):
        return (
            f"perf_event_paranoid is {level}",
            "use sudo, or `sysctl kernel.perf_event_paranoid=2`",
        )
    if proc.status(os.getpid()).get("Seccomp") == "2":
        return "gputap runs under a seccomp filter", _CONTAINER_REMEDY
    return os.strerror(error), "see whether SELinux or AppArmor forbids perf_event_open"


def check_perf_events() -> Check:
    """Asks for the very event that sampling uses."""
    name = "native CPU stacks"
    try:
        with closing(Sampler(100)) as sampler:
            refusal, sees_kernel = sampler.refusal, sampler.sees_kernel
    except GputapError:
        return Check(name, False, "not built", "install the wheel, or build with the SAMPLER gate")
    if refusal:
        cause, remedy = why_refused(refusal)
        return Check(name, False, f"perf events are refused: {cause}", remedy)
    return Check(name, True, f"perf events, {'with' if sees_kernel else 'without'} kernel time")
