"""Times `ranks` on simulated jobs of 4 to 1,024 ranks, and checks its answers."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from read_side import GPUTAP, holds, medians

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.job import simulate, write_job

SIZES = (4, 64, 256, 1024)


def is_right(folder: Path, offsets: list[int]) -> bool:
    done = subprocess.run([*GPUTAP, "ranks", folder, "--json"], capture_output=True, check=True)
    found = json.loads(done.stdout)
    errors = [abs(rank["clock_offset_ns"] - offsets[rank["rank"]]) for rank in found["ranks"]]
    bounds = [rank["clock_error_ns"] for rank in found["ranks"]]
    print(f"  {len(errors)} ranks: worst error {max(errors):,} ns, widest bound {max(bounds):,} ns")
    return found["straggler"] == 3 and all(map(int.__le__, errors, bounds))


def main() -> int:
    results = []
    with tempfile.TemporaryDirectory() as temporary:
        folders = {size: Path(temporary, str(size)) for size in SIZES}
        for size, folder in folders.items():
            job = simulate(size, late=3, steps=100)
            write_job(job, folder)
            results.append(is_right(folder, [rank.offset - job[0].offset for rank in job]))
        costs = medians(3, **{str(n): [*GPUTAP, "ranks", path] for n, path in folders.items()})
    results.append(holds("1,024 ranks / 256, CPU", costs["1024"].cpu_s / costs["256"].cpu_s, 4.4))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
