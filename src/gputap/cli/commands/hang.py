"""Say what stuck processes are waiting for.

They need no preparation, and are left as they were. Under `gputap run`, it adds the GPU work that
has not finished. Given several, it names the one that differs.
"""

import argparse

from gputap.cli.output import add_json_option, print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pids", nargs="+", type=int, metavar="PID", help="a running process")
    parser.add_argument(
        "--all", action="store_true", help="show every frame, and also processes that are alike"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=4.0,
        metavar="SECONDS",
        help="answer with what is known by then (default: 4)",
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.cli.hang import print_hang
    from gputap.hangs.explain import hang

    found = hang(arguments.pids, timeout=arguments.timeout)
    if arguments.json:
        print_json(found)
    else:
        print_hang(found, shows_all=arguments.all)
    return 0
