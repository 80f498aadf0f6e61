"""usage: generate_roles.py TABLE OUTPUT   Writes gputap/runtime_calls.py's table as C++."""

import runpy
import sys
from pathlib import Path

# The recorder tells fewer roles apart than the analyses do.
_PLAN_ROLES = {
    "LAUNCH": "kLaunch",
    "GRAPH_LAUNCH": "kGraphLaunch",
    "GRAPH_INSTANTIATE": "kGraphInstantiate",
    "ASYNC_COPY": "kTransfer",
    "BLOCKING_COPY": "kTransfer",
    "EVENT_SYNC": "kSynchronize",
    "STREAM_SYNC": "kSynchronize",
    "DEVICE_SYNC": "kSynchronize",
    "BEGIN_CAPTURE": "kBeginCapture",
    "END_CAPTURE": "kEndCapture",
    "RECORD": "kEventRecord",
    "STREAM_WAIT": "kStreamWait",
    "PROFILER_START": "kProfilerStart",
    "PROFILER_STOP": "kProfilerStop",
}


def main(table_path: str, output: Path) -> None:
    table = runpy.run_path(table_path)
    lines = ["constexpr RolePattern kRoles[] = {"]
    for patterns, signature in table["SIGNATURES"].items():
        role = (
            "kTransfer" if signature.is_memset else _PLAN_ROLES.get(signature.role.name, "kOther")
        )
        lines += [f'    {{"{pattern}", CallPlan::{role}}},' for pattern in patterns.split()]
    lines.append("};")
    for constant, names in (("kStreamNames", table["STREAM"]), ("kEventNames", table["EVENT"])):
        quoted = ", ".join(f'"{name}"' for name in names)
        lines.append(f"constexpr std::string_view {constant}[] = {{{quoted}}};")
    output.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
