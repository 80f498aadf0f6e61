import pytest

from support.pythons import EVERY_PYTHON, interpreter


@pytest.fixture(params=EVERY_PYTHON)
def python(request):
    return interpreter(request.param)
