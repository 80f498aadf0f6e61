"""The options of every command that reads a trace."""

import argparse
from typing import TYPE_CHECKING

from gputap.errors import UsageError

if TYPE_CHECKING:
    from gputap.store.reader import ProcessTrace


def add_trace_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("traces", nargs="*", metavar="TRACE", help="files, folders or globs")
    parser.add_argument(
        "-i", "--input", nargs="+", action="extend", default=[], metavar="TRACE", help="the same"
    )


def open_trace(arguments: argparse.Namespace) -> "list[ProcessTrace]":
    inputs = [*arguments.traces, *arguments.input]
    if not inputs:
        raise UsageError("name a trace: a file, a folder or a glob")
    return open_selected(inputs, arguments)


def open_selected(inputs: list[str], arguments: argparse.Namespace) -> "list[ProcessTrace]":
    from gputap.importers.inputs import open_inputs

    return open_inputs(inputs)
