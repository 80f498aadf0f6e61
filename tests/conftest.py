import lzma
import os

import pytest
from hypothesis import settings

from support.paths import CORPUS, FIXTURES, RECORDINGS, ROOT
from support.pythons import EVERY_PYTHON, interpreter
from support.recordings import unpacked

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
# So that no phrase that a test looks for is wrapped. Tests of the layout set their own.
os.environ["COLUMNS"] = "400"


@pytest.fixture(scope="session")
def corpus():
    """Other people's recordings, which are kept outside the project."""
    if not CORPUS.is_dir():
        pytest.skip(f"no corpus at {CORPUS}; set GPUTAP_CORPUS")
    return CORPUS


@pytest.fixture(scope="session")
def recordings():
    """The folder of real jobs' recordings, such as train_results.db and ddp/. Only read it."""
    if not any(RECORDINGS.glob("*.tar.xz")):
        pytest.skip(f"no recordings at {RECORDINGS}; set GPUTAP_RECORDINGS")
    return unpacked()


@pytest.fixture(scope="session")
def h100(tmp_path_factory):
    """Gives the database of a recording in fixtures/h100 or fixtures/scoreboard, or the demo's."""
    folder = tmp_path_factory.mktemp("h100")
    places = (FIXTURES / "h100", FIXTURES / "scoreboard", ROOT / "examples")

    def unpack(name):
        if not (path := folder / f"{name}.db").exists():
            (packed,) = (found for place in places for found in place.glob(f"{name}.db.xz"))
            path.write_bytes(lzma.decompress(packed.read_bytes()))
        return path

    return unpack


@pytest.fixture(params=EVERY_PYTHON)
def python(request):
    return interpreter(request.param)


def pytest_terminal_summary(terminalreporter, config):
    """pytest lists what it skipped, but not what the default markers left out."""
    if config.option.markexpr == "not gpu and not amd and not slow":
        terminalreporter.line(
            "Not run: the tests of .ci/full, scripts/test-gpu and scripts/test-amd."
        )
