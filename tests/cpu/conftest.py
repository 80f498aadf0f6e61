import pytest

from gputap.capture.permissions.perf_events import check_perf_events


@pytest.fixture(scope="session")
def perf():
    if not (check := check_perf_events()).ok:
        pytest.skip(check.found)
