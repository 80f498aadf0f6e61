"""Times `gputap --help` against an empty Python, in the environment that runs this."""

import sys
from pathlib import Path

from read_side import holds, medians


def main() -> int:
    command = Path(sys.executable).with_name("gputap")
    costs = medians(
        21,
        python=[sys.executable, "-c", "pass"],
        help=[command, "--help"],
        run_help=[command, "run", "--help"],
    )
    return 0 if holds("gputap --help, ms of CPU", 1000 * costs["help"].cpu_s, 150) else 1


if __name__ == "__main__":
    sys.exit(main())
