"""usage: flight.py SECONDS COMMAND...   How a program's memory grows under `run --flight`.

It is measured from the program's first `rate N` line. The memory that it shares with gputap is
bounded, and is shown apart.
"""

import subprocess
import sys
import tempfile
import time

import numpy as np
import psutil
from rounds import GPUTAP

import gputap

# Until after the first restart.
WARM_UP_MINUTES = 0.5


def main(seconds: float, command: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        flight = [*GPUTAP, "run", "-q", "--flight", "1s", "-d", folder, "--", *command]
        with subprocess.Popen(flight, stdout=subprocess.PIPE, text=True) as run:
            samples = []
            for line in run.stdout:
                if not line.startswith("rate"):
                    continue
                program = max(psutil.Process(run.pid).children(), key=lambda p: p.memory_info().rss)
                memory = program.memory_info()
                samples.append((time.monotonic(), memory.rss, memory.shared, float(line[4:])))
                if samples[-1][0] - samples[0][0] > seconds:
                    break
            run.terminate()
            run.communicate()
        gaps = gputap.open(folder).query(
            "SELECT end - start AS ns FROM gputap_pause WHERE NOT is_hold AND ns < 1e9"
        )
    times, resident, shared, rates = np.array(samples).T
    minutes = (times - times[0]) / 60
    is_warm = minutes >= WARM_UP_MINUTES
    for name, memory in (("Resident", resident), ("Private", resident - shared)):
        megabytes = (memory - memory[0]) / 1e6
        trend = np.polyfit(minutes[is_warm], megabytes[is_warm], 1)[0]
        print(f"{name} MB at each half minute: {megabytes[::30].round(1).tolist()}")
        print(f"  {trend:.2f} MB a minute from minute {WARM_UP_MINUTES} to {minutes[-1]:.1f}")
    print(f"Median rate: {np.median(rates):.0f}. Gaps in ms: {[g['ns'] // 10**6 for g in gaps]}")


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2:])
