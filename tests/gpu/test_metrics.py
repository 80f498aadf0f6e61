import sys
from collections import defaultdict

import pytest

import gputap as api
from support.cli import GPUTAP
from support.database import losses, notes, only_database
from support.target import started

pytestmark = pytest.mark.gpu


def test_nvml_shows_a_busy_gpu(transpose, tmp_path):
    # 12,000 rounds take about 2.5 s, and NVML's own average lags by up to one.
    with started(*GPUTAP, "run", "-q", "--metrics", "-d", tmp_path, "--", transpose, 12_000) as run:
        assert run.finish()[0] == 0
    path = only_database(tmp_path)
    table, peak = api.open(path).table("metrics"), defaultdict(float)
    for name, value in zip(table["name"], table["value"], strict=True):
        peak[name] = max(peak[name], value)
    print(dict(peak), notes(path), file=sys.stderr)
    assert "gpu_metrics" not in losses(path)
    assert peak["GPU use"] > 50
    assert 2 * 4096 * 4096 * 4 <= peak["Memory held"] <= peak["GPU memory used"]
    assert 30 < peak["GPU power"] < 2000
    assert 300 < peak["GPU clock"] < 5000
    assert 10 < peak["GPU temperature"] < 120
    assert "GPU throttled" in peak
    assert peak["CPU use"] > 50
