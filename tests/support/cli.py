"""Runs gputap as a user does."""

import json
import subprocess
import sys

GPUTAP = [sys.executable, "-m", "gputap"]


def gputap(*arguments, status=0, timeout=120, **options):
    """Returns the finished process. `status=None` accepts any exit status."""
    done = subprocess.run(
        [*GPUTAP, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="backslashreplace",
        timeout=timeout,
        check=False,
        **options,
    )
    assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def gputap_json(*arguments, **options):
    return json.loads(gputap(*arguments, "--json", **options).stdout)


def refusal(*arguments, status=1, **options):
    """The one line with which gputap refuses."""
    (line,) = gputap(*arguments, status=status, **options).stderr.splitlines()
    return line
