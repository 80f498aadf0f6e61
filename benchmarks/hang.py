"""How long `gputap hang` takes, start-up included, as processes and threads grow."""

import json
import os
import subprocess
import sys
import time

PROGRAM = """
import sys, threading
for _ in range(int(sys.argv[1]) - 1):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""


def measure(processes: int, threads: int) -> None:
    command = [sys.executable, "-c", PROGRAM, str(threads)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    targets = [subprocess.Popen(command, **pipes) for _ in range(processes)]
    for target in targets:
        target.stdout.readline()
    hang = [sys.executable, "-m", "gputap", "hang", "--json", *(str(t.pid) for t in targets)]
    start, before = time.monotonic(), sum(os.times()[2:4])
    answer = subprocess.check_output(hang)
    took = f"{time.monotonic() - start:.1f} s ({sum(os.times()[2:4]) - before:.1f} s of CPU)"
    read = [thread for process in json.loads(answer)["processes"] for thread in process["threads"]]
    native = sum(thread["has_native_stack"] for thread in read)
    print(f"{processes:3} x {threads:4} threads: {took}, {len(read)} read, {native} whole")
    for target in targets:
        target.communicate()


for size in ((1, 4), (1, 1000), (8, 100), (64, 20)):
    measure(*size)
