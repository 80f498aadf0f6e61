"""Show the time spent in each kernel, call, copy and marker range."""

import argparse

from gputap.cli.output import add_json_option
from gputap.cli.rocpd_options import add_format_option, add_output_options, answer_file
from gputap.cli.trace_options import add_naming_options, add_trace_options, open_trace

_FORMATS = ("console", "csv", "json", "md", "html")


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    add_json_option(parser)
    add_format_option(parser, _FORMATS, {"pdf": "print -f html from a browser"})
    parser.add_argument(
        "--by",
        choices=["name", "python"],
        default="name",
        help="python: GPU time by the Python line that launched it",
    )
    parser.add_argument(
        "--top", type=_positive, metavar="N", help="show only the N largest rows of each table"
    )
    parser.add_argument("--domain-summary", action="store_true", help="add totals by category")
    parser.add_argument("--summary-by-rank", action="store_true", help="add each process's own")
    parser.add_argument(
        "--region-categories",
        nargs="+",
        default=[],
        metavar="NAME",
        help="count only these calls and ranges, such as HIP MARKER",
    )
    add_naming_options(parser)
    add_output_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.analysis.launch_stacks import gpu_time_by_python_line
    from gputap.analysis.summary import summarize
    from gputap.cli.summary_formats import Section, print_sections

    processes = open_trace(arguments)
    groups = [processes, *([process] for process in processes if arguments.summary_by_rank)]
    sections = [
        Section(
            group[0].info if number else None,
            summarize(group, arguments.region_categories),
            gpu_time_by_python_line(group) if arguments.by == "python" else None,
        )
        for number, group in enumerate(groups)
    ]
    for kind in ["json"] if arguments.json else arguments.formats or _FORMATS[:1]:
        ending = "_summary." + ("txt" if kind == "console" else kind)
        with answer_file(arguments, processes, ending) as file:
            print_sections(sections, kind, file, arguments.top, arguments.domain_summary)
    return 0


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)
