"""Run read-only SQL over one or many traces.

Start from the views kernels, regions, region_args, memory_copies and top_kernels.
"""

import argparse
from pathlib import Path

from gputap.cli.output import add_json_option
from gputap.cli.rocpd_options import add_format_option, add_output_options, answer_file, refuse
from gputap.cli.trace_options import add_trace_options, open_trace

_FORMATS = ("console", "csv", "json", "md", "html")
_LACKING = {
    "pdf": "print -f html from a browser",
    "dashboard": "use `gputap report`",
    "clipboard": "pipe -f csv into xclip or pbcopy",
}
_MAIL = ("email-to", "email-from", "email-subject", "smtp-server", "smtp-port", "smtp-user")


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    parser.add_argument("-q", "--query", required=True, metavar="SQL")
    parser.add_argument(
        "--script", type=Path, metavar="FILE", help="SQL to run first, such as CREATE TEMP VIEW"
    )
    add_json_option(parser)
    add_format_option(parser, _FORMATS, _LACKING)
    add_output_options(parser)
    refuse(parser, ["--template-path"], "use -f html or `gputap report`")
    mail = [f"--{name}" for name in (*_MAIL, "smtp-password", "zip-attachments", "inline-preview")]
    refuse(parser, mail, "write a file with -o, and mail that")


def run(arguments: argparse.Namespace) -> int:
    from gputap.render.query import print_rows

    script = arguments.script.read_text("utf-8-sig", "replace") if arguments.script else ""
    formats = ["json"] if arguments.json else arguments.formats or _FORMATS[:1]
    trace = open_trace(arguments)
    with trace.cursor(arguments.query, script) as cursor:
        rows = cursor.rows if len(formats) == 1 else list(cursor.rows)
        for kind in formats:
            with answer_file(arguments, trace, ".txt" if kind == "console" else f".{kind}") as file:
                print_rows(cursor.columns, rows, kind, file)
    return 0
