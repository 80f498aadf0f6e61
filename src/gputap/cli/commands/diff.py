"""Show what changed between two runs, by kernel, copy and call, and what is only noise."""

import argparse
import math
from typing import TYPE_CHECKING

from gputap.cli.output import add_json_option, print_json, print_table, say
from gputap.cli.rows import add_top_option, print_top
from gputap.cli.trace_options import add_naming_options, add_selection_options, open_selected
from gputap.errors import TraceError
from gputap.model import format_duration

if TYPE_CHECKING:
    from gputap.analysis.diff import Change

_TITLES = {"kernels": "Kernels", "copies": "Copies", "api": "API calls"}
_HEADERS = ["Verdict", "Change", "Before", "After", "Calls", "Name"]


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
        choices=_TITLES,
        action="append",
        help="what --fail-over looks at; may be repeated (default: kernels and copies)",
    )
    add_selection_options(parser)
    add_naming_options(parser)
    add_top_option(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.analysis.diff import diff

    found = diff(
        *(open_selected([name], arguments) for name in (arguments.before, arguments.after))
    )
    if arguments.json:
        print_json(found)
    else:
        print_table("Totals", _HEADERS, map(_row, found.totals))
        for key, title in _TITLES.items():
            every = getattr(found, key)
            if changes := [change for change in every if change.verdict != "noise"]:
                print_top(title, _HEADERS, changes, _row, arguments.top)
            if quiet := len(every) - len(changes):
                print(f"{title} within their noise: {quiet:,}\n")
    if arguments.fail_over is None:
        return 0
    lists = arguments.fail_on or ["kernels", "copies"]
    if not any(t.before_calls and t.after_calls for t in found.totals if t.name in lists):
        raise TraceError(f"--fail-over has nothing to compare: a trace has no {' or '.join(lists)}")
    regressions = found.regressions(arguments.fail_over, lists)
    for change in regressions:
        say(f"{change.name} grew by {change.growth:.1%}, which is over {arguments.fail_over:g}%")
    return 1 if regressions else 0


def _row(change: "Change") -> list[object]:
    calls = " → ".join(f"{n:,}" for n in dict.fromkeys([change.before_calls, change.after_calls]))
    growth = f"{change.growth:+.1%}" if change.before_ns else None
    times = map(format_duration, (change.before_ns, change.after_ns))
    return [change.verdict, growth, *times, calls, change.name]


def _percent(text: str) -> float:
    try:
        if 0 <= (percent := float(text.strip().removesuffix("%"))) < math.inf:
            return percent
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a percentage, such as 5%")
