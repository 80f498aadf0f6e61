"""What `gputap top` costs a program, and whether it shows the right step time.

usage: top.py SECONDS COMMAND...

The program prints "rate N", its steps a second, about once a second.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time

from rounds import GPUTAP

ALONE_S = 8


def rates(program: subprocess.Popen[str], seconds: float) -> list[float]:
    found, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        found.append(float(next(line for line in program.stdout if line.startswith("rate"))[4:]))
    return found


def main(seconds: float, command: list[str]) -> None:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        try:
            rates(program, 0.1), rates(program, 2)
            before = rates(program, ALONE_S)
            watch = [*GPUTAP, "top", str(program.pid), "--json"]
            with (
                tempfile.TemporaryFile("w+") as lines,
                subprocess.Popen(watch, stdout=lines) as top,
            ):
                during = rates(program, seconds)
                print("Steps a second before, and under top:", before, during, flush=True)
                top.terminate()
                top.wait()
                lines.seek(0)
                updates = list(map(json.loads, lines))
            after = rates(program, ALONE_S)
        finally:
            program.kill()
    alone = statistics.mean(before)
    print("And after:", after)
    for name, found in (("Under top", during), ("After", after)):
        print(f"{name}: {statistics.mean(found) / alone - 1:+.2%}")
    # The host's speed drifts, and most seconds have no window.
    against_median = statistics.mean(during) / statistics.median(during) - 1
    print(f"Under top, against its median: {against_median:+.2%}")
    errors = [update["step_ns"] * alone / 1e9 - 1 for update in updates if update["step_ns"]]
    estimate = updates[-1]["slowdown_percent"]
    print(f"{len(updates)} windows. Its estimate of their cost: {estimate:.2f}%")
    print("Errors of the step time:", " ".join(f"{error:+.1%}" for error in errors))


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2:])
