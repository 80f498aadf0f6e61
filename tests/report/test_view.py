import http.client
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from gputap.api import Trace
from support.cli import GPUTAP, refusal
from support.paths import TOOLS
from support.recording import recording


@contextmanager
def viewing(folder, *options, **environment):
    """Yields the server and the address of its trace."""
    with recording(folder / "a.db") as trace:
        trace.kernel("k", 1, 2)
    (folder / "scratch").mkdir()
    local = {name: value for name, value in os.environ.items() if name != "SSH_CONNECTION"}
    with subprocess.Popen(
        [*GPUTAP, "view", folder / "a.db", "--no-browser", "--port", "0", *options],
        env={**local, "TMPDIR": str(folder / "scratch"), **environment},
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
        # The public UI fetches only from this port, so the tunnel begins there.
        assert address.netloc == "127.0.0.1:9001"
        port = int(re.search(r"ssh -N -L 9001:127.0.0.1:(\d+) ", server.stderr.readline())[1])
        address = address._replace(netloc=f"127.0.0.1:{port}")
        (exported,) = Trace(tmp_path / "a.db").export("pftrace", tmp_path)
        assert get(address, address.path) == (200, "https://ui.perfetto.dev", exported.read_bytes())
        for other in ("/", "/trace.pftrace", "/view_results.pftrace"):
            assert get(address, other)[0] == 404
        assert "Another `gputap view`" in refusal("view", exported, "--port", address.port)
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
    assert list((tmp_path / "scratch").iterdir()) == []


def test_a_deleted_file_is_still_served_and_another_port_gets_a_warning(tmp_path):
    with viewing(tmp_path) as (server, address):
        assert "only from port 9001" in server.stderr.readline()
        (served,) = tmp_path.glob("scratch/*/*.pftrace")
        content = served.read_bytes()
        served.unlink()
        assert [get(address, address.path)[2] for _ in range(2)] == [content] * 2


@pytest.mark.slow
def test_the_real_perfetto_ui_loads_it(browser, tmp_path):
    folder = subprocess.check_output([sys.executable, TOOLS / "pfquery", "--ui-dir"], text=True)
    handler = partial(SimpleHTTPRequestHandler, directory=folder.strip())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        ui = f"http://127.0.0.1:{site.server_port}"
        # Its content security policy allows only this port, and we must not find another's there.
        with viewing(tmp_path, "--ui", ui, "--port", "9001") as (_, address):
            assert address.port == 9001
            tab = browser.new_page(service_workers="block")
            tab.set_default_timeout(120_000)
            ours = (f"{ui}/", "http://127.0.0.1:9001/")
            tab.route(
                "**/*", lambda r: r.continue_() if r.request.url.startswith(ours) else r.abort()
            )
            tab.goto(f"{ui}/?testing=1#!/?url={address.geturl()}")
            tab.wait_for_selector(".pf-track")
            count = "select count(*) as n from slice where name = 'k'"
            query = "async sql => Number((await app.trace.engine.query(sql)).firstRow({n: 0}).n)"
            assert tab.evaluate(query, count) == 1
        site.shutdown()
