"""Record a program and its descendants.

It ends with the program, prints a short summary, and exits as the program did.
"""

import argparse
import os
from functools import partial

from gputap.cli.output import say
from gputap.cli.record_options import add_record_options, record_options, seconds
from gputap.errors import GputapError, UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT...]"
    parser.add_argument(
        "--standby", action="store_true", help="record nothing, but be ready for `gputap attach`"
    )
    parser.add_argument("--flight", type=seconds, metavar="TIME", help="keep only the last TIME")
    parser.add_argument(
        "--hang-after",
        type=seconds,
        metavar="TIME",
        help="run `gputap hang` when the program has made no progress for TIME",
    )
    add_record_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    from gputap.capture import proc
    from gputap.capture.launch import signals, supervisor
    from gputap.cli.results import Output
    from gputap.hangs.gpu.server import HangServer

    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        raise UsageError("name the program to record: gputap run -- COMMAND")
    options, output = record_options(arguments), Output(arguments)
    # Python adds to its own environment as it starts.
    environment = proc.environment(os.getpid())
    if arguments.standby:
        if options != type(options)() or arguments.hang_after:
            raise UsageError("--standby records nothing; give these options to `gputap attach`")
        supervisor.become_on_standby(command, environment, say)

    if arguments.hang_after == 0:
        raise UsageError("the time of --hang-after must be above zero")
    server = partial(HangServer, hang_after=arguments.hang_after)
    ended = supervisor.launch(
        command, environment, output.folder, output.name, options, say, server
    )
    status = 0
    try:
        if not ended.spools:
            raise GputapError(
                f"nothing was recorded: {command[0]} did not load the agent. It may be static,"
                " setuid, or built for another C library or architecture"
            )
        status = output.deliver(ended.spools)
    except (GputapError, OSError) as error:
        say(str(error))
        status = int(arguments.strict)
    if ended.exit_code < 0:
        signals.die_by(-ended.exit_code)
    return ended.exit_code or status
