import sys

import pytest

from support.cli import gputap
from support.database import only_database


@pytest.fixture
def record_python(tmp_path):
    """Records a script that has imported gputap, and gives its database."""

    def record(script, *flags, **options):
        command = [sys.executable, "-c", f"import gputap\n{script}"]
        gputap("run", "-q", "-d", tmp_path / "out", *flags, "--", *command, **options)
        return only_database(tmp_path / "out")

    return record
