"""The names that roctracer gives to GPU work, and that RPD gives to its own rows."""

import re
from functools import lru_cache

from gputap.importers.builder import OVERHEAD
from gputap.importers.timeline import call_category

_COPY = re.compile(r"(Copy|Fill)[A-Z]\w*|Mem(cpy|set)\w*( .*)?|MEMORY_COPY\w*|async-copy.*")
_BARRIER = re.compile(r"<barrier packet>|(Internal)?Marker|Barrier")
_TRACERS_OWN = re.compile(r"\w+Table::\w+|\w+_callback|rpd_tracer.*")
_WHOLE_GRID_LAUNCHES = ("hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel")


def is_copy(operation: str) -> bool:
    return bool(_COPY.fullmatch(operation))


def is_barrier(operation: str) -> bool:
    return bool(_BARRIER.fullmatch(operation))


def takes_whole_grid(call: str) -> bool:
    """Whether a launch gives its grid in work-items. The others give it in blocks."""
    return call in _WHOLE_GRID_LAUNCHES


@lru_cache(4096)
def host_category(name: str) -> str:
    if _TRACERS_OWN.fullmatch(name):
        return OVERHEAD
    return call_category(name) or ("cpu_op" if name.startswith("aten::") else "host")
