"""usage: record.py FOLDER [JOB...]   Times and records the scoreboard's jobs, for score.py.

All jobs load side by side, and wait. Each then has the GPU in turn: it is timed, recorded by one
attach, and timed again with its fault fixed. A job whose first finding asks for more flags gets
one more attach with them. Ingest and analysis overlap the next job.
"""

import argparse
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from truths import JOBS, TRUTHS, Truth

GPUTAP = [sys.executable, "-m", "gputap"]
_LOAD_S, _ANSWER_S, _DETACH_S = 600, 20, 0.25


class Job:
    def __init__(self, truth: Truth, folder: Path, solver: Path) -> None:
        self.truth, self.folder = truth, folder
        self._command = (
            [solver] if truth.file.endswith(".cu") else [sys.executable, JOBS / truth.file]
        )
        self._process: subprocess.Popen[bytes] | None = None

    def load(self) -> "Job":
        """Runs both variants once, so that nothing is left to compile."""
        self.folder.mkdir(parents=True)
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [*self._command, self.truth.name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )
        for command in ("fixed", "faulty", "pause"):
            self.ask(command, _LOAD_S)
        return self

    def close(self) -> None:
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def ask(self, command: str, timeout_s: float = _ANSWER_S) -> tuple[int, float]:
        """The job's count of steps, and its time."""
        self._process.stdin.write(f"{command}\n".encode())
        while select.select([self._process.stdout], [], [], timeout_s)[0]:
            if not (line := self._process.stdout.readline()):
                break
            if line.startswith(b"= "):
                _, steps, seconds = line.split()
                return int(steps), float(seconds)
        raise RuntimeError(f"no answer to {command!r}; see {self.folder / 'log'}")

    def step_seconds(self, command: str, seconds: float) -> float:
        first, began = self.ask(command)
        time.sleep(max(began + seconds - time.monotonic(), 0))
        last, ended = self.ask(command)
        return (ended - began) / (last - first)

    def attach(
        self, name: str, seconds: float, flags: Sequence[str]
    ) -> tuple[float, subprocess.Popen]:
        """The time of a step while it is recorded, and the command, which goes on to ingest."""
        children = ["--children"] if "ranks" in self.truth.parts else []
        options = ["--duration", f"{seconds}s", "-q", "-d", self.folder / name, *children, *flags]
        command = subprocess.Popen(
            [*GPUTAP, "attach", str(self._process.pid), *options], stderr=subprocess.PIPE, text=True
        )
        said = ""
        while "recording process" not in said:
            if not (line := command.stderr.readline()):
                raise RuntimeError(f"the attach failed: {said}")
            said += line
        ends = time.monotonic() + seconds
        step_s = self.step_seconds("faulty", 0.9 * seconds)
        time.sleep(max(ends + _DETACH_S - time.monotonic(), 0))
        return step_s, command


def take_turn(job: Job, seconds: float, pool: ThreadPoolExecutor) -> Future[list[str]]:
    truth = job.truth
    measured = {"lines": truth.lines(), "duration_s": seconds, "fixed_s": None}
    measured["faulty_s"] = job.step_seconds("faulty", truth.measure_s)
    measured["recorded_s"], command = job.attach("recording", seconds, [])
    if truth.kind:
        measured["fixed_s"] = job.step_seconds("fixed", truth.measure_s)
    job.ask("pause")
    (job.folder / "measured.json").write_text(json.dumps(measured, indent=1))
    print(truth.name, measured, flush=True)
    return pool.submit(save_verdict, command, job.folder / "recording")


def follow_up(
    job: Job, seconds: float, flags: Sequence[str], pool: ThreadPoolExecutor
) -> Future[list[str]]:
    path = job.folder / "measured.json"
    job.ask("faulty")
    step_s, command = job.attach("follow_up", seconds, flags)
    job.ask("pause")
    more = {"follow_up": " ".join(flags), "follow_up_s": step_s}
    path.write_text(json.dumps(json.loads(path.read_text()) | more, indent=1))
    print(job.truth.name, more, flush=True)
    return pool.submit(save_verdict, command, job.folder / "follow_up")


def save_verdict(attach: subprocess.Popen, recording: Path) -> list[str]:
    """Returns the flags that its first finding asks for."""
    if (said := attach.communicate()[1]) and attach.returncode:
        raise RuntimeError(f"the attach failed: {said}")
    text = subprocess.check_output([*GPUTAP, "why", recording, "--json"], text=True)
    recording.with_suffix(".json").write_text(text)
    findings = json.loads(text)["findings"]
    return findings[0].get("follow_up", "").split() if findings else []


@contextmanager
def going_on_without(job: Job) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError, subprocess.CalledProcessError):
        print(f"{job.truth.name} failed: {traceback.format_exc(limit=0)}", flush=True)
        job.close()


def run(jobs: Sequence[Job], arguments: argparse.Namespace) -> None:
    with ThreadPoolExecutor(arguments.loaders) as loaders, ThreadPoolExecutor() as pool:
        loads = {job: loaders.submit(job.load) for job in jobs}
        while not (
            arguments.gate.exists() if arguments.gate else all(f.done() for f in loads.values())
        ):
            time.sleep(0.02)
        if late := [job.truth.name for job in jobs if not loads[job].done()]:
            print("These are still loading, which disturbs the others:", *late, flush=True)
        verdicts, follow_ups = {}, {}
        for job in sorted(jobs, key=lambda job: not loads[job].done()):
            with going_on_without(job):
                verdicts[take_turn(loads[job].result(), arguments.duration, pool)] = job
        for verdict in as_completed(verdicts):
            with going_on_without(job := verdicts[verdict]):
                if (flags := verdict.result()) and not arguments.no_follow_ups:
                    follow_ups[job] = follow_up(job, arguments.duration, flags, pool)
        for job in jobs:
            job.close()
        print("The GPU is free", flush=True)
        for job, verdict in follow_ups.items():
            with going_on_without(job):
                verdict.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("   ")[2])
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(TRUTHS)}")
    parser.add_argument("--duration", type=float, default=3, help="of each attach, in seconds")
    parser.add_argument("--gate", type=Path, help="take turns once this file exists")
    parser.add_argument("--loaders", type=int, default=6, help="how many jobs load at once")
    parser.add_argument("--no-follow-ups", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(TRUTHS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    truths = [TRUTHS[name] for name in arguments.jobs or TRUTHS]
    with tempfile.TemporaryDirectory() as scratch:
        solver = Path(scratch, "solver")
        if any(truth.file == "solver.cu" for truth in truths):
            flags = ["-O2", "-lineinfo", "-arch=native"]
            subprocess.run(["nvcc", *flags, JOBS / "solver.cu", "-o", solver], check=True)
        jobs = [Job(truth, arguments.folder / truth.name, solver) for truth in truths]

        def end(number: int, _: object) -> None:
            for job in jobs:
                job.close()
            os._exit(128 + number)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, end)
        with ExitStack() as running:
            for job in jobs:
                running.callback(job.close)
            run(jobs, arguments)


if __name__ == "__main__":
    main()
