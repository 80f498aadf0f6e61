"""Predict the length of the run if some part of it were faster.

With no --speedup, ranks what would gain most if it were twice as fast.
"""

import argparse

from gputap.cli.output import add_json_option, print_json
from gputap.cli.rows import add_top_option, print_top
from gputap.cli.trace_options import add_trace_options, open_trace
from gputap.model import format_duration


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    parser.add_argument(
        "--speedup",
        type=_speedup,
        action="append",
        default=[],
        metavar="REGEX=FACTOR",
        help="make what matches this many times as fast; may be repeated. Put kernel:, copy:, call:"
        " or range: in front to match only those. `host` is all host code and calls",
    )
    add_top_option(parser)
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.analysis.whatif import whatif

    factors: dict[str, float] = {}
    for target, factor in arguments.speedup:
        factors[target] = factors.get(target, 1) * factor
    answer = whatif(open_trace(arguments), factors)
    if arguments.json:
        print_json(answer)
        return 0

    def outcome(predicted_ns: int) -> list[str]:
        gain = answer.baseline_ns - predicted_ns
        share = f"{gain / (answer.baseline_ns or 1):.1%}"
        return [format_duration(gain), share, format_duration(predicted_ns)]

    baseline = format_duration(answer.baseline_ns)
    if factors:
        gain, share, predicted = outcome(answer.predicted_ns)
        print(f"{baseline} would become {predicted}, a gain of {gain} ({share}).\n")
        headers = ["Factor", "Kind", "Name"]
        print_top(
            "Changed", headers, answer.matches, lambda m: [m.factor, m.kind, m.name], arguments.top
        )
    else:
        print_top(
            f"If one thing were twice as fast, in a run of {baseline}",
            ["Gain", "Share", "Run", "Kind", "Name"],
            answer.ranking,
            lambda candidate: [*outcome(candidate.predicted_ns), candidate.kind, candidate.name],
            arguments.top,
        )
    print("The model assumes:", *answer.assumptions, sep="\n- ")
    return 0


def _speedup(text: str) -> tuple[str, float]:
    target, _, factor = text.rpartition("=")
    try:
        if target:
            return target, float(factor.strip().removesuffix("x"))
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not REGEX=FACTOR, such as gemm=2")
