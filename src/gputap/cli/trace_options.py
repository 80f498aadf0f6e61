"""The options of every command that reads a trace."""

import argparse
import re
from typing import TYPE_CHECKING

import gputap
from gputap.errors import UsageError

if TYPE_CHECKING:
    from gputap import Trace

_LONGEST_RANGE = 1 << 22


def add_trace_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("traces", nargs="*", metavar="TRACE", help="files, folders or globs")
    parser.add_argument(
        "-i",
        "--input",
        nargs="+",
        action="extend",
        default=[],
        metavar="TRACE",
        help="rocpd's way to name them",
    )
    add_selection_options(parser)


def add_selection_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "selection",
        "WHEN is 2.5s or 30% from the trace's start, a timestamp in nanoseconds, or a marker:"
        " load spans all its occurrences, and load#3 is the third. step#3 is the third step, with"
        " or without markers",
    )
    for edge in ("start", "end"):
        either = group.add_mutually_exclusive_group()
        either.add_argument(f"--{edge}", metavar="WHEN")
        either.add_argument(f"--{edge}-marker", metavar="NAME")
    group.add_argument(
        "--inclusive",
        type=boolean,
        nargs="?",
        const=True,
        default=True,
        metavar="BOOL",
        help="keep what crosses an edge of the window (default: true)",
    )
    for name, example in (("pid", "41,57"), ("rank", "0-3,8")):
        group.add_argument(
            f"--{name}",
            type=_numbers,
            action="extend",
            default=[],
            help=f"only these processes, such as {example}",
        )


def add_naming_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("names")
    either = group.add_mutually_exclusive_group()
    for flags, spelling, effect in (
        (("-M", "--mangled-kernels"), "mangled", "keep kernels' symbol names"),
        (("-T", "--truncate-kernels"), "truncated", "drop namespaces, templates and parameters"),
    ):
        either.add_argument(
            *flags, dest="spelling", action="store_const", const=spelling, help=effect
        )
    parser.set_defaults(spelling="demangled")
    group.add_argument(
        "--kernel-rename",
        action="store_true",
        help="name a kernel after the marker range that it was launched in",
    )
    group.add_argument(
        "-A",
        "--agent-index-value",
        "--agent-index",
        choices=["absolute", "relative", "type-relative"],
        help="how to number GPUs (default: relative in CSV, else type-relative)",
    )


def add_dependencies_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dependencies",
        action=argparse.BooleanOptionalAction,
        help="draw waits and the critical path (default: up to a million events)",
    )


def add_scheduler_option(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        default=default,
        help="read each file by itself, and skip damaged ones: on this Dask cluster, whose workers"
        " need gputap and the same paths, or with `processes` on this machine",
    )


def open_trace(arguments: argparse.Namespace, *names: str) -> "Trace":
    """The command's traces, or else `names`, with the options of this module that it has."""
    if not (named := names or [*arguments.traces, *arguments.input]):
        raise UsageError("name a trace: a file, a folder or a glob")
    trace = gputap.open(*named, scheduler=vars(arguments).get("scheduler"))
    if "spelling" in arguments:
        trace = trace.rename(
            arguments.spelling,
            by_marker=arguments.kernel_rename,
            agent_index=arguments.agent_index_value,
        )
    return trace.select(
        arguments.start,
        arguments.end,
        start_marker=arguments.start_marker,
        end_marker=arguments.end_marker,
        inclusive=arguments.inclusive,
        pids=arguments.pid,
        ranks=arguments.rank,
    )


def boolean(text: str) -> bool:
    for value, words in ((True, "true yes on y t 1"), (False, "false no off n f 0")):
        if text.lower() in words.split():
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")


def _numbers(text: str) -> list[int]:
    numbers: list[int] = []
    for item in text.split(","):
        match = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", item)
        if not match or not 0 <= int(match[2] or match[1]) - int(match[1]) < _LONGEST_RANGE:
            raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 0-3,8")
        numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return numbers
