"""Hands one file to the Perfetto UI, which runs in the user's browser and fetches it from us."""

import os
import secrets
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import BinaryIO
from urllib.parse import quote, urlsplit

from gputap.errors import GputapError, UsageError

LOOPBACK = "127.0.0.1"


class TraceServer(ThreadingHTTPServer):
    """Other users of the machine can reach loopback too, so the file's address holds a secret."""

    def __init__(self, port: int, ui: str) -> None:
        site = urlsplit(ui)
        if site.scheme not in ("http", "https") or not site.netloc:
            raise UsageError(f"{ui!r} is not the address of a Perfetto UI, such as https://host")
        self.trace: BinaryIO | None = None
        """Open, so that it can be served even if it is deleted."""
        self.route = f"/{secrets.token_urlsafe(16)}/trace.pftrace"
        self.origin = f"{site.scheme}://{site.netloc}"
        self._ui = ui.rstrip("/")
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except (OSError, OverflowError) as error:
            raise GputapError(
                f"cannot listen on {LOOPBACK}:{port}: {getattr(error, 'strerror', error)}."
                " Another `gputap view` or Perfetto's trace_processor may be running"
            ) from error

    def server_bind(self) -> None:
        """HTTPServer's would look the host's name up, which can take seconds."""
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def url(self, port: int) -> str:
        """`port` is ours as the browser sees it."""
        trace = f"http://{LOOPBACK}:{port}{self.route}"
        return f"{self._ui}/#!/?url={quote(trace, safe=':/')}"


class _Handler(BaseHTTPRequestHandler):
    server: TraceServer

    def do_GET(self) -> None:
        trace = self.server.trace
        if trace is None or not secrets.compare_digest(
            self.path.encode(), self.server.route.encode()
        ):
            self._answer(HTTPStatus.NOT_FOUND)
            return
        with suppress(ConnectionError):
            self._answer(HTTPStatus.OK, os.fstat(trace.fileno()).st_size)
            self.connection.sendfile(trace)

    def do_OPTIONS(self) -> None:
        self._answer(HTTPStatus.OK)

    def do_POST(self) -> None:
        """The UI asks whether this port is a native trace processor."""
        self._answer(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def _answer(self, status: HTTPStatus, size: int = 0) -> None:
        self.send_response(status)
        self.send_header("Access-Control-Allow-Origin", self.server.origin)
        self.send_header("Access-Control-Allow-Private-Network", "true")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Type", "application/octet-stream")
        self.send_header("Content-Length", str(size))
        self.end_headers()
