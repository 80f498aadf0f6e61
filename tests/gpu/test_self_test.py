import json

import pytest

from support.cli import gputap

pytestmark = pytest.mark.gpu


def test_the_self_test_passes_with_no_compiler(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    done = gputap("doctor", "--self-test", "--pc-sampling", "--json", status=None)
    trials = json.loads(done.stdout)["self_test"]
    assert [(t["way"], check) for t in trials for check in t["checks"] if not check["ok"]] == []
    assert [(trial["runtime"], len(trial["checks"])) for trial in trials] == [
        *[("CUDA", 6)] * 3,
        ("CUDA", 7),
    ]
    assert done.returncode == 0
