import shutil

import pytest

from gputap.store.stacks import Frame
from support.cli import gputap
from support.recording import recording

HOSTILE = '</script><img src=x onerror="window.hacked=1"><a href="https://example.invalid">x</a>'


@pytest.fixture(scope="session")
def hostile_name():
    return HOSTILE


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Of a trace that fills every section, and names everything `HOSTILE`."""
    folder = tmp_path_factory.mktemp("report")
    for rank in (0, 1):
        with recording(folder / f"{rank}.db", 100 + 10 * rank, HOSTILE, HOSTILE, rank) as trace:
            writer = trace.writer
            stack = writer.stacks.add([Frame("main", "a.py", 1), Frame(HOSTILE, HOSTILE, 7)])
            trace.range(HOSTILE, 0, 10**6)
            for name, start, end in (HOSTILE, 100, 500), ("short", 500, 600), ("short", 800, 900):
                launch = trace.call(
                    "cudaLaunchKernel",
                    start * 1000 - 9,
                    start * 1000,
                    more={"call_stack_id": stack},
                )
                trace.kernel(name, start * 1000, end * 1000, launch)
            trace.call("cudaDeviceSynchronize", 801_000, 901_000)
            trace.counter(1, HOSTILE, HOSTILE)
            trace.metric(1, 5000, 300.0)
            writer.insert("gputap_cpu_sample", tid=1, timestamp=5, call_stack_id=stack, weight_ns=9)
            writer.insert(
                "gputap_instruction", id=1, kernel=HOSTILE, file="k.cu", line=3, source_text=HOSTILE
            )
            writer.insert("gputap_pc_sample", instruction_id=1, samples=4)
            writer.lose(HOSTILE, 1, HOSTILE)
    gputap("report", folder, "-o", folder / "new" / "report.html")
    return folder / "new" / "report.html"


@pytest.fixture(scope="module")
def browser():
    """It can reach nothing but loopback."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=flags)
