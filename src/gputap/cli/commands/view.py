"""Open the timeline in the Perfetto UI.

The UI runs in your browser and fetches the trace from this command, so nothing is uploaded.
"""

import argparse
import os
import signal
from contextlib import suppress
from pathlib import Path

from gputap.cli.output import say
from gputap.cli.trace_options import (
    add_dependencies_option,
    add_naming_options,
    add_trace_options,
    open_trace,
)
from gputap.errors import TraceError, UsageError

_PUBLIC_UI = "https://ui.perfetto.dev"
# The only port that its content security policy lets it fetch from.
_PORT = 9001
_SELECTION = ("start", "end", "start_marker", "end_marker", "pid", "rank")


def configure(parser: argparse.ArgumentParser) -> None:
    add_trace_options(parser)
    add_naming_options(parser)
    add_dependencies_option(parser)
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_argument("--ui", default=_PUBLIC_UI, metavar="URL", help="your own copy of the UI")
    parser.add_argument("--port", type=int, default=_PORT, help=f"default: {_PORT}")


def run(arguments: argparse.Namespace) -> int:
    import socket
    import tempfile
    import threading
    import webbrowser

    from gputap.cli.trace_server import LOOPBACK, TraceServer

    # So that the temporary file goes when the terminal does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with (
        TraceServer(arguments.port, arguments.ui) as server,
        tempfile.TemporaryDirectory(prefix="gputap-") as folder,
        (_already_exported(arguments) or _export(arguments, Path(folder))).open("rb") as trace,
    ):
        server.trace, port = trace, server.server_port
        is_remote, is_public = "SSH_CONNECTION" in os.environ, server.origin == _PUBLIC_UI
        if is_remote:
            port = _PORT if is_public else port
            forward = f"{port}:{LOOPBACK}:{server.server_port}"
            say(f"on your own machine, first run: ssh -N -L {forward} {socket.gethostname()}")
        elif is_public and port != _PORT:
            say(f"{_PUBLIC_UI} may fetch only from port {_PORT}; for this one, give your own --ui")
        url = server.url(port)
        say("open this address; Ctrl-C ends")
        with suppress(KeyboardInterrupt):
            print(url, flush=True)
            has_screen = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
            if not arguments.no_browser and (
                "BROWSER" in os.environ or (has_screen and not is_remote)
            ):
                # A browser that is not yet running may not return until it is closed.
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
            server.serve_forever()
    return 0


def _already_exported(arguments: argparse.Namespace) -> Path | None:
    inputs = [*arguments.traces, *arguments.input]
    if len(inputs) != 1 or not inputs[0].endswith(".pftrace"):
        return None
    if any(getattr(arguments, name) for name in _SELECTION):
        raise UsageError("a .pftrace file is shown whole; select from the trace that it came from")
    if not Path(inputs[0]).is_file():
        raise TraceError(f"found no trace at {inputs[0]}")
    return Path(inputs[0])


def _export(arguments: argparse.Namespace, folder: Path) -> Path:
    trace = open_trace(arguments)
    (path,) = trace.export(
        "pftrace", folder, "view", annotate_pmc=True, dependencies=arguments.dependencies
    )
    return path
