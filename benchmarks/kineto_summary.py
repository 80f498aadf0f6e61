"""Times `summary` on a large PyTorch trace, against HolisticTraceAnalysis's kernel breakdown.

usage: kineto_summary.py PYTHON [LAUNCHES]

PYTHON is an interpreter that has HolisticTraceAnalysis installed.
"""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from read_side import GPUTAP, holds, medians

LAUNCHES = 200_000
_PER_STEP = 2_000
_YARDSTICK = """
import sys
from hta.trace_analysis import TraceAnalysis
TraceAnalysis(trace_dir=sys.argv[1]).get_gpu_kernel_breakdown(visualize=False)
"""


def _events(launches: int) -> Iterator[dict[str, object]]:
    """As PyTorch records with shapes: two operators, a call, a kernel and two flows a launch."""
    chance = random.Random(0)
    host, gpu = {"pid": 4242, "tid": 4242}, {"pid": 0, "tid": 7}

    def event(category: str, name: str, where: dict[str, int], at: float, length: float, **args):
        times = {"ts": round(5e12 + at, 3), "dur": round(length, 3)}
        return {"ph": "X", "cat": category, "name": name, **where, **times, "args": args}

    for n in range(launches):
        at, kind = n * 40 + chance.random(), chance.randrange(200)
        link = {"External id": n + 1}
        if n % _PER_STEP == 0:
            name = f"ProfilerStep#{n // _PER_STEP}"
            yield event("user_annotation", name, host, at - 1, 40 * _PER_STEP - 2, **link)
        shapes = {"Input Dims": [[64, kind], [kind, 512]], "Input type": ["float", "float"]}
        yield event("cpu_op", f"aten::outer_{kind % 40}", host, at, 30, **link, **shapes)
        yield event("cpu_op", f"aten::inner_{kind % 60}", host, at + 2, 25, **link, **shapes)
        link["correlation"] = n + 1
        yield event("cuda_runtime", "cudaLaunchKernel", host, at + 9, 6, **link, cbid=211)
        launch = {"device": 0, "context": 1, "stream": 7, "grid": [kind + 1, 1, 1]}
        launch |= {"block": [128, 1, 1], "registers per thread": 32, "shared memory": 0}
        launch |= {"queued": 0, "blocks per SM": 0.5, "est. achieved occupancy %": 9}
        name = f"void at::native::vectorized_elementwise_kernel<4, Functor{kind}<float> >(int)"
        yield event("kernel", name, gpu, at + 18, chance.uniform(2, 35), **link, **launch)
        for phase, where in (("s", host), ("f", gpu)):
            yield {"ph": phase, "id": n + 1, **where, "ts": round(5e12 + at, 3), "cat": "ac2g"}


def write_trace(path: Path, launches: int) -> None:
    with path.open("w") as file:
        file.write('{"schemaVersion": 1,\n"distributedInfo": {"rank": 0},\n"traceEvents": [')
        for number, event in enumerate(_events(launches)):
            file.write(("," if number else "") + "\n" + json.dumps(event))
        file.write("]}")


def main(python: str, launches: str | int = LAUNCHES) -> int:
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "rank0.json")
        write_trace(trace, int(launches))
        print(f"  {6 * int(launches):,} events, {trace.stat().st_size / 1e6:.0f} MB")
        ours, theirs = medians(
            3, gputap=[*GPUTAP, "summary", trace], hta=[python, "-c", _YARDSTICK, folder]
        ).values()
    results = [
        holds("gputap / HolisticTraceAnalysis, CPU", ours.cpu_s / theirs.cpu_s, 1 / 3),
        holds("gputap / HolisticTraceAnalysis, memory", ours.peak_mb / theirs.peak_mb, 1 / 4),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
