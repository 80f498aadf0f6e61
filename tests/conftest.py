import pytest
from hypothesis import settings

from support.paths import CORPUS
from support.pythons import EVERY_PYTHON, interpreter

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    """Other people's recordings, which are kept outside the project."""
    if not CORPUS.is_dir():
        pytest.skip(f"no corpus at {CORPUS}; set GPUTAP_CORPUS")
    return CORPUS


@pytest.fixture(params=EVERY_PYTHON)
def python(request):
    return interpreter(request.param)
