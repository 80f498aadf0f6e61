import http.client
import os
import signal
import subprocess
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from gputap.api import Trace
from support.cli import GPUTAP, refusal
from support.recording import recording


@contextmanager
def viewing(folder, *options, **environment):
    """Yields the server and the address of its trace."""
    with recording(folder / "a.db") as trace:
        trace.kernel("k", 1, 2)
    (folder / "scratch").mkdir()
    with subprocess.Popen(
        [*GPUTAP, "view", folder / "a.db", "--no-browser", "--port", "0", *options],
        env={**os.environ, "TMPDIR": str(folder / "scratch"), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            yield server, urlsplit(server.stdout.readline().strip().partition("?url=")[2])
        finally:
            server.kill()


def get(address, path):
    with closing(http.client.HTTPConnection(address.hostname, address.port)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.getheader("Access-Control-Allow-Origin"), response.read()


def test_only_the_trace_is_served_and_then_removed(tmp_path):
    with viewing(tmp_path, SSH_CONNECTION="here") as (server, address):
        assert address.hostname == "127.0.0.1"
        (exported,) = Trace(tmp_path / "a.db").export("pftrace", tmp_path)
        assert get(address, address.path) == (200, "https://ui.perfetto.dev", exported.read_bytes())
        for other in ("/", "/trace.pftrace", "/view_results.pftrace"):
            assert get(address, other)[0] == 404
        assert "Another `gputap view`" in refusal("view", exported, "--port", address.port)
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
        assert f"ssh -N -L {address.port}:127.0.0.1:{address.port} " in server.stderr.read()
    assert list((tmp_path / "scratch").iterdir()) == []
