"""Run read-only SQL over one or many traces.

Start from the views kernels, regions, region_args, memory_copies and top_kernels.
"""

import argparse
import math
from pathlib import Path
from typing import Any

from gputap.cli.output import add_json_option, print_json, print_table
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
    from gputap.export.sheets import Sheet, print_sheets
    from gputap.store.query import run_query

    script = arguments.script.read_text("utf-8-sig", "replace") if arguments.script else ""
    formats = ["json"] if arguments.json else arguments.formats or _FORMATS[:1]
    processes = open_trace(arguments)
    with run_query(processes, arguments.query, script) as answer:
        cells = ([_plain(cell) for cell in row] for row in answer.rows)
        rows = cells if len(formats) == 1 else list(cells)
        for kind in formats:
            with answer_file(
                arguments, processes, ".txt" if kind == "console" else f".{kind}"
            ) as file:
                if kind == "json":
                    objects = [dict(zip(answer.columns, row, strict=True)) for row in rows]
                    print_json({"columns": answer.columns, "rows": objects}, file)
                elif kind == "console":
                    every = list(rows)
                    title = f"{len(every):,} {'row' if len(every) == 1 else 'rows'}"
                    print_table(title, answer.columns, every, file, is_cut=file.isatty())
                else:
                    print_sheets([Sheet("", answer.columns, rows)], kind, file)
    return 0


def _plain(cell: Any) -> Any:
    """JSON has neither bytes nor infinity."""
    if isinstance(cell, bytes):
        return cell.hex()
    return str(cell) if isinstance(cell, float) and not math.isfinite(cell) else cell
