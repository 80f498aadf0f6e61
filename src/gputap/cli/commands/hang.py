"""Say what stuck processes are waiting for.

They need no preparation, and are left as they were. Under `gputap run`, it adds the GPU work that
has not finished. Given several, it names the one that differs.
"""

import argparse

import gputap
from gputap.cli.output import add_json_option, print_result


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pids", nargs="+", type=int, metavar="PID", help="a running process")
    parser.add_argument(
        "--all", action="store_true", help="show idle threads, every frame, and every process"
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
    found = gputap.hang(arguments.pids, timeout=arguments.timeout, counts_start_up=True)
    print_result(found, arguments, shows_all=arguments.all)
    return 0
