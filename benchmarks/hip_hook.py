"""What recording adds to one HIP call through the tracer hook, with the real runtime and no GPU.

usage: hip_hook.py FOLDER   FOLDER holds libamdhip64.so. Needs a C compiler.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

GPUTAP = [sys.executable, "-m", "gputap", "run"]
PROGRAM = r"""
#include <stdio.h>
#include <time.h>
int hipEventRecord(void* event, void* stream);

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(void) {
  double least = 1e9;
  for (int round = 0; round < 50; ++round) {
    const double start = now();
    for (int i = 0; i < 2000; ++i) hipEventRecord(0, 0);
    const double each = (now() - start) / 2000;
    if (each < least) least = each;
  }
  printf("%f\n", least);
}
"""

with tempfile.TemporaryDirectory() as scratch:
    folder, program = Path(sys.argv[1]).resolve(), Path(scratch, "program")
    link = [f"-L{folder}", "-lamdhip64", f"-Wl,-rpath,{folder},--allow-shlib-undefined"]
    compiler = ["cc", "-O2", "-x", "c", "-", "-o", program, *link]
    subprocess.run(compiler, input=PROGRAM, text=True, check=True)
    prefixes = {
        "alone": [],
        "on standby": [*GPUTAP, "--standby", "--"],
        "recorded": [*GPUTAP, "-q", "--strict", "-d", scratch, "--"],
    }
    for name, prefix in prefixes.items():
        runs = (subprocess.check_output([*prefix, program], stderr=subprocess.PIPE) for _ in "123")
        print(f"{name:12}{min(map(float, runs)):7.1f} ns of CPU a call")
