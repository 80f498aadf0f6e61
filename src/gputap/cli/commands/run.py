"""Record a program and its descendants.

It ends with the program, prints a short summary, and exits as the program did.
"""

import argparse

import gputap
from gputap.cli.process import die_by, run_isolated
from gputap.cli.record_options import add_record_options, output_options, record_options
from gputap.cli.results import print_recording
from gputap.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT...]"
    parser.add_argument(
        "--standby", action="store_true", help="record nothing, but be ready for `gputap attach`"
    )
    parser.add_argument(
        "--standby-threads",
        action="store_true",
        help="like --standby, but start the agent's two threads before any GPU runtime loads",
    )
    parser.add_argument(
        "--hang-after",
        metavar="TIME",
        help="run `gputap hang` when the program has made no progress for TIME",
    )
    add_record_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    options = record_options(arguments)
    if arguments.standby or arguments.standby_threads:
        if gputap.RecordOptions(**options) != gputap.RecordOptions() or arguments.hang_after:
            raise UsageError("--standby records nothing; give these options to `gputap attach`")
        gputap.standby(command, threads=arguments.standby_threads)

    recording = gputap.run(
        command,
        hang_after=arguments.hang_after,
        foreground=True,
        **output_options(arguments),
        **options,
    )
    succeeded = run_isolated(lambda: print_recording(recording, arguments))
    status = recording.returncode or 0
    if status < 0:
        die_by(-status)
    if status == 0 and arguments.strict and not succeeded:
        return 1
    return status
