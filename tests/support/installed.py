"""gputap as a user has it: in an environment of its own, far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.paths import FIXTURES, ROOT

TOOLS = Path(sys.executable).parent
UV = ROOT / ".venv" / "bin" / "uv"


class Installed:
    def __init__(self, folder, python=sys.executable):
        self.folder, self.bin = folder, folder / "venv" / "bin"
        self.python = self.bin / "python"
        subprocess.run([UV, "venv", "-q", "--python", python, folder / "venv"], check=True)

    def install(self, *arguments):
        command = [UV, "pip", "install", "-q", "--python", self.python, *arguments]
        subprocess.run(command, cwd=self.folder, check=True)
        return self

    def run(self, *command, status=0):
        """With no compiler or other tool on PATH."""
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env={"PATH": str(self.bin), "LANG": os.environ.get("LANG", "C")},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def answer(self, *arguments):
        return json.loads(self.run("gputap", *arguments, "--json").stdout)

    def does_the_main_job(self):
        """Records a program, and explains a GPU's recording."""
        example = shutil.copy(ROOT / "examples" / "pipeline.py", self.folder)
        self.run(
            "gputap", "run", "--metrics", "-d", "out", "-f", "pftrace", "--", "python", example
        )
        assert {row["name"]: row["calls"] for row in self.answer("summary", "out")["markers"]} == (
            dict.fromkeys(["step", "load", "wait for data", "train"], 40)
        )
        assert next(self.folder.rglob("*_results.pftrace")).stat().st_size > 1000
        recording = shutil.copy(FIXTURES / "transpose_results.db", self.folder)
        assert len(self.answer("waits", recording)["waits"]) == 60
        self.run("gputap", "report", recording, "-o", "report.html")
        assert "count_errors" in (self.folder / "report.html").read_text()
