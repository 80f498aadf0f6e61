"""Watch the GPUs, or one process, live.

With no process it touches none. With one, it records short windows within a budget of slowdown, and
detaches between them. With --json, or with no terminal, it prints a line for each update.
"""

import argparse
import itertools
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import gputap

_UNBOUNDED_WIDTH = 10_000
_SIGNAL_POLL_S = 0.1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=int, nargs="?", metavar="PID")
    parser.add_argument(
        "--budget",
        type=_share,
        default=0.02,
        metavar="PERCENT",
        help="the most that the windows may slow the program (default: 2%%)",
    )
    parser.add_argument("--count", type=_count, metavar="N", help="print N updates, and end")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument(
        "-d", "--output-directory", default="gputap-out", metavar="DIR", help="for saved windows"
    )


def run(arguments: argparse.Namespace) -> int:
    is_terminal = sys.stdout.isatty() and sys.stdin.isatty()
    with gputap.top(arguments.pid, budget=arguments.budget) as monitor:
        if is_terminal and not arguments.json and not arguments.count:
            from gputap.cli.top_screen import show

            show(monitor, arguments.output_directory)
            return 0
        # Ctrl-C is lost if it meets a finalizer, so the main thread only waits.
        with ThreadPoolExecutor() as pool:
            try:
                printing = pool.submit(_print_lines, monitor, arguments)
                # A signal that another thread takes does not wake this one.
                while not printing.done():
                    time.sleep(_SIGNAL_POLL_S)
                printing.result()
            finally:
                monitor.stop()
    return 0


def _print_lines(monitor: "gputap.Monitor", arguments: argparse.Namespace) -> None:
    for update in itertools.islice(monitor, arguments.count):
        if arguments.json:
            print(json.dumps(json.loads(update.to_json())))
        else:
            update.show(in_one_line=True, width=_UNBOUNDED_WIDTH)
        sys.stdout.flush()


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / 100
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage, such as 2%") from None


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count above zero")
    return int(text)
