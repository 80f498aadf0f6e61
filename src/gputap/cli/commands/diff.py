"""Show what changed between two runs, step against step, and what is only noise."""

import argparse
import math

from gputap.cli.output import add_display_options, print_result, say
from gputap.cli.trace_options import add_naming_options, add_selection_options, open_trace
from gputap.errors import TraceError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="A", help="the earlier trace: a file, a folder or a glob")
    parser.add_argument("after", metavar="B", help="the later trace")
    parser.add_argument(
        "--fail-over",
        type=_percent,
        metavar="PERCENT",
        help="exit with status 1 if something grew by more than this, and by more than its noise",
    )
    parser.add_argument(
        "--fail-on",
        choices=["step", "kernels", "copies", "api"],
        action="append",
        help="what --fail-over looks at; may be repeated (default: all but api)",
    )
    add_selection_options(parser)
    add_naming_options(parser)
    add_display_options(parser)


def run(arguments: argparse.Namespace) -> int:
    found = open_trace(arguments, arguments.before).diff(open_trace(arguments, arguments.after))
    print_result(found, arguments)
    if arguments.fail_over is None:
        return 0
    lists = arguments.fail_on or ["step", "kernels", "copies"]
    if not found.compares(lists):
        raise TraceError(f"--fail-over has nothing to compare: a trace has no {' or '.join(lists)}")
    regressions = found.regressions(arguments.fail_over, lists, step="step" in lists)
    for change in regressions:
        say(f"{change.name} grew by {change.growth:.1%}, which is over {arguments.fail_over:g}%")
    return 1 if regressions else 0


def _percent(text: str) -> float:
    try:
        if 0 <= (percent := float(text.strip().removesuffix("%"))) < math.inf:
            return percent
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a percentage, such as 5%")
