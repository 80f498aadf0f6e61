"""What each vendor's stall reasons mean."""

import re

_VENDOR_PREFIX = re.compile(
    r"^(smsp__pcsamp_warps_issue_stalled_|rocprofiler_pc_sampling_instruction_not_issued_reason_)"
)

_MEANINGS = {
    # NVIDIA
    "barrier": "waiting for other warps at a barrier",
    "branch_resolving": "waiting for a branch target",
    "dispatch_stall": "held back by the dispatcher",
    "drain": "waiting for its stores to finish before it exits",
    "gmma": "waiting for a warpgroup matrix operation",
    "imc_miss": "waiting for the constant cache",
    "lg_throttle": "too many global or local memory requests are queued",
    "long_scoreboard": "waiting for a load from global or local memory",
    "math_pipe_throttle": "the arithmetic unit is busy",
    "membar": "waiting at a memory fence",
    "mio_throttle": "too many shared-memory or special-function requests are queued",
    "misc": "stalled for another hardware reason",
    "no_instructions": "waiting for instructions to be fetched",
    "not_selected": "ready, but another warp ran",
    "selected": "running",
    "short_scoreboard": "waiting for shared memory or a special function",
    "sleeping": "asleep",
    "tex_throttle": "too many texture requests are queued",
    "wait": "waiting for the result of an earlier instruction",
    "warpgroup_arrive": "waiting for the rest of its warpgroup",
    # AMD
    "alu_dependency": "waiting for the result of an earlier instruction",
    "arbiter_not_win": "ready, but another wave ran",
    "arbiter_win_ex_stall": "the execution unit is busy",
    "barrier_wait": "waiting for other waves at a barrier",
    "internal_instruction": "in an instruction that needs no execution unit",
    "issued": "running",
    "no_instruction_available": "waiting for instructions to be fetched",
    "none": "no reason given",
    "other_wait": "stalled for another hardware reason",
    "sleep_wait": "asleep",
    "waitcnt": "waiting for memory",
}


def short_name(vendor_name: str) -> str:
    return _VENDOR_PREFIX.sub("", vendor_name.lower())


def in_plain_words(name: str) -> str:
    """`name` is a short one. A reason that is not known here is shown as the vendor names it."""
    return _MEANINGS.get(name, name.replace("_", " "))
