"""Record a running process, prepared or not, and detach without harm.

It records until the duration is over, the process ends, or Ctrl-C.
"""

import argparse

import gputap
from gputap.cli.record_options import add_record_options, output_options, record_options
from gputap.cli.results import print_recording
from gputap.cli.rocprofv3_flags import boolean
from gputap.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=int, nargs="?", metavar="PID")
    parser.add_argument("-p", "--pid", "--attach", type=int, dest="flag", help=argparse.SUPPRESS)
    parser.add_argument("--children", action="store_true", help="also record its descendants")
    parser.add_argument(
        "--attach-children", nargs="?", const=True, type=boolean, help=argparse.SUPPRESS
    )
    parser.add_argument("--attach-duration-msec", type=int, help=argparse.SUPPRESS)
    add_record_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if (arguments.pid is None) == (arguments.flag is None):
        raise UsageError("name one process: gputap attach PID")
    if arguments.attach_duration_msec is not None:
        arguments.duration = arguments.attach_duration_msec / 1000
    pid = arguments.flag if arguments.pid is None else arguments.pid
    recording = gputap.attach(
        pid,
        children=arguments.children or bool(arguments.attach_children),
        foreground=True,
        **output_options(arguments),
        **record_options(arguments),
    )
    print_recording(recording, arguments)
    return 0
