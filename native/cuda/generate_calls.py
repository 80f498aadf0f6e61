"""usage: generate_calls.py OUT.cpp MAJOR COMPILER FOLDER...

Lists each CUDA call and its parameters from NVIDIA's headers. It takes only names from them: the
compiler works out offsets, sizes and kinds (describe_fields.h).
"""

import re
import subprocess
import sys
from pathlib import Path

CALL = re.compile(r"typedef struct \w+\s*\{([^{}]*)\}\s*((?:__)?cu\w+)_params;")
ENUM = re.compile(
    r"(typedef\s+)?enum\s+(?:__\w+\s*(?:\(\(.*?\)\))?\s*)*(\w*)\s*\{([^{}]*)\}\s*(\w*)"
)
PARAMETER = re.compile(r"(.*?)(\w+)", re.DOTALL)
# A pointer with such a name is an array, or is filled in only on failure. It is never followed.
NOT_ONE_OUTPUT = re.compile(r".*s|extra|from|to|data|device_arr|.*Idx|.*[eE]rror.*|pBorderColor")
PLURAL_OUTPUT = re.compile(
    r"p?(Flags|Milliseconds|[nN]um\w+)|flags|bytes|ms|.*(Status|Address|Access)"
)
LAUNCH_CONFIGURATIONS = {
    "cudaLaunchConfig_t": ("gridDim", "blockDim", "dynamicSmemBytes", "stream"),
    "CUlaunchConfig": (
        *("gridDimX", "gridDimY", "gridDimZ", "blockDimX", "blockDimY", "blockDimZ"),
        *("sharedMemBytes", "hStream"),
    ),
}


def enums(source: str) -> list[str]:
    lines = []
    for is_typedef, tag, body, alias in ENUM.findall(source):
        kind = alias if is_typedef else tag and f"enum {tag}"
        names = re.findall(r"(?:^|,)\s*([A-Za-z_]\w*)", re.sub(r"\(.*?\)", "", body))
        if kind.removeprefix("enum ").startswith(("cuda", "CU")) and not kind.startswith("CUpti"):
            values = "".join(f'{{{name}, "{name}"}}, ' for name in names)
            lines.append(f"ENUM_NAMES({kind}, {values})")
    return lines


def fields(call: str, body: str) -> list[str]:
    found = []
    for declaration in filter(None, map(str.strip, body.split(";"))):
        match = PARAMETER.fullmatch(declaration)
        if match is None or match[2] == "dummy":
            continue
        kind, name = re.sub(r"\s*\*\s*", "*", " ".join(match[1].split())), match[2]
        may_follow = not NOT_ONE_OUTPUT.fullmatch(name) or bool(PLURAL_OUTPUT.fullmatch(name))
        found.append(f'FIELD({call}_params, {name}, "{kind}", {str(may_follow).lower()})')
        for configuration, members in LAUNCH_CONFIGURATIONS.items():
            if configuration in kind and "Launch" in call:
                found += (f"MEMBER({call}_params, {name}, {configuration}, {m})" for m in members)
    return found


def main(output: str, major: str, compiler: str, *folders: str) -> None:
    includes = [f"-I{folder}" for folder in folders]
    source = subprocess.run(
        [compiler, "-E", "-P", "-x", "c++", *includes, "-"],
        input="#include <cupti.h>\n",
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    calls = {name: fields(name, body) for body, name in CALL.findall(source)}
    lines = ['#include "cuda/describe_fields.h"', "namespace gputap::cuda {", "namespace {"]
    lines += enums(source)
    for name, listed in calls.items():
        lines.append(f"constexpr Field k_{name}[] = {{{''.join(f'{f}, ' for f in listed)}{{}}}};")
    lines.append("constexpr CallInfo kCalls[] = {")
    lines += [f'{{"{name}", k_{name}}},' for name in calls]
    lines += ["{}};", "}"]
    results = "EnumNames<cudaError_t>::kValues, EnumNames<CUresult>::kValues"
    lines += [f"extern const CallTable kCalls{major} = {{kCalls, {results}}};", "}", ""]
    Path(output).write_text("\n".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
