"""Say what stuck processes are waiting for.

They need no preparation, and are left as they were. Under `gputap run`, it adds the GPU work that
has not finished. Given several, it names the one that differs.
"""

import argparse
import os

import gputap
from gputap.cli.output import add_json_option, print_result

_LEAST_TIME_S = 3.0


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pids", nargs="+", type=int, metavar="PID", help="a running process")
    parser.add_argument(
        "--all", action="store_true", help="show every frame, and also processes that are alike"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=4.5,
        metavar="SECONDS",
        help="answer with what is known by then (default: 4.5)",
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.capture import proc

    # Starting counts too, but a slow start must leave time to look.
    started = proc.Stat.read(os.getpid())
    spent = (proc.now() - started.start_ns) / 1e9 if started else 0
    timeout = max(arguments.timeout - spent, min(arguments.timeout, _LEAST_TIME_S))
    print_result(gputap.hang(arguments.pids, timeout=timeout), arguments, shows_all=arguments.all)
    return 0
