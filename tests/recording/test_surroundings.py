"""`run` keeps the program's status and output, whatever its streams, disk and folders do."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from gputap import progress
from support.cli import GPUTAP, gputap, refusal
from support.database import counts, databases, losses, only_database
from support.paths import BUILT
from support.target import started, wait_for

ENDINGS, MARKED = BUILT / "recording" / "endings", BUILT / "recording" / "marked"
WRAPPER = BUILT / "recording" / "libwrapper.so"


@contextmanager
def small_disk(folder, size):
    """Mounts a tmpfs in a namespace. Gives the command that enters it, and a path from outside."""
    script = f"mount -t tmpfs -o size={size} none {folder} && echo && read _"
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("unshare is not permitted here")
    with started("unshare", "--mount", "sh", "-c", script) as holder:
        holder.read_line()
        enter = ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"]
        yield enter, Path(f"/proc/{holder.pid}/root{folder}")


def with_patch(patch, *arguments):
    script = f"import os, sys, gputap.api\n{patch}\nimport gputap.__main__"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-", "<&- 2>&-", "2>&{pipe}"])
def test_a_broken_standard_error_changes_neither_status_nor_output(redirection, tmp_path):
    unread, pipe = os.pipe()
    os.close(unread)
    script = f'"$@" {redirection.format(pipe=pipe)}'
    command = [*GPUTAP, "run", "--strict", "-d", tmp_path, "--", "echo", "mine"]
    done = subprocess.run(["bash", "-c", script, "-", *command], stdout=-1, pass_fds=[pipe])
    os.close(pipe)
    assert (done.returncode, done.stdout) == (0, b"mine\n")
    only_database(tmp_path)


def test_a_closed_standard_output_stays_closed_for_the_program(tmp_path):
    command = [*GPUTAP, "run", "-d", tmp_path, "--", "sh", "-c", "test -e /proc/$$/fd/1 || exit 9"]
    done = subprocess.run(["sh", "-c", '"$@" >&-', "-", *command], capture_output=True)
    assert done.returncode == 9
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize("failure", ["bytes(1 << 60)", "os.kill(os.getpid(), 9)"])
def test_a_verdict_that_runs_out_of_memory_keeps_the_status(failure, tmp_path):
    patch = f"gputap.api.Trace.why = lambda *_: {failure}"
    done = with_patch(patch, "run", "-d", tmp_path, "--", ENDINGS, "return")
    assert done.returncode == 5
    assert "after the program ended" in done.stderr
    assert "Traceback" not in done.stderr
    only_database(tmp_path)


def test_a_skipped_summary_is_said(tmp_path):
    patch = "import gputap.cli.results; gputap.cli.results._LARGEST_SUMMARIZED = 1"
    done = with_patch(patch, "run", "-d", tmp_path, "--", "true")
    assert f"summary is skipped; run `gputap summary {only_database(tmp_path)}`" in done.stderr


@pytest.mark.parametrize("order", ["$LD_PRELOAD:{}", "{}:$LD_PRELOAD"])
def test_another_preloaded_library_is_constructed_before_the_agent_starts(order, tmp_path):
    script = f"LD_PRELOAD={order.format(WRAPPER)} exec {ENDINGS} return"
    gputap("run", "-q", "-d", tmp_path, "--", "sh", "-c", script, status=5)
    assert counts(only_database(tmp_path), "regions") == {"closed": 1, "open": 1}


def test_standby_adds_no_thread_without_a_gpu_runtime():
    script = "import os, gputap; gputap.mark('a'); print(len(os.listdir('/proc/self/task')))"
    assert gputap("run", "--standby", "--", sys.executable, "-c", script).stdout == "1\n"


def test_the_spool_leaves_most_of_a_small_disk_to_the_program(tmp_path, monkeypatch):
    with small_disk(disk := tmp_path, "16m") as (enter, _):
        monkeypatch.setattr("support.cli.GPUTAP", [*enter, *GPUTAP])
        script = f"{MARKED} 500000 </dev/null; sleep 0.5; head -c 12M /dev/zero >{disk}/checkpoint"
        script += f" && rm {disk}/checkpoint && echo saved"
        done = gputap("run", "-q", "--strict", "-d", disk, "--", "sh", "-c", script, status=1)
        assert done.stdout == "saved\n"
        assert "in reserve" in done.stderr
        # One for each of the script's processes that was alive as the disk filled.
        assert re.search(r"lost \d recording_stopped_early", done.stderr)


def test_a_disk_that_is_full_for_a_moment_is_a_loss(tmp_path):
    with small_disk(tmp_path, "16m") as (enter, disk):
        script = f"{MARKED}; rm {tmp_path}/filler"
        command = [*GPUTAP, "run", "-q", "--strict", "-d", tmp_path, "--", "sh", "-c", script]
        with started(*enter, *command, stderr=subprocess.PIPE) as run:
            run.ask("before")
            wait_for(lambda: any(disk.glob(".*/*/events-*")))
            subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler"], capture_output=True)
            for _ in range(50):
                run.ask("x" * 200)
            while "stopped early" not in run.read_line(run.process.stderr):
                pass
            status, output = run.finish()
    assert status == 1
    assert "recording_stopped_early" in output.partition("--strict: the recording has losses")[2]


@pytest.mark.parametrize(("name", "cause"), [("file/x", "not a folder"), ("x" * 300, "too long")])
def test_a_bad_output_name_is_refused_before_the_program_starts(name, cause, tmp_path):
    (tmp_path / "file").touch()
    program = ["touch", tmp_path / "ran"]
    assert cause in refusal("run", "-d", tmp_path, "-o", name, "--", *program, status=2)
    assert not (tmp_path / "ran").exists()


def test_a_removed_working_directory_harms_only_an_output_inside_it(tmp_path):
    (gone := tmp_path / "gone").mkdir()
    script = f"rm -rf {gone}; {ENDINGS} return"
    gputap("run", "-d", tmp_path / "out", "--", "sh", "-c", script, cwd=gone, status=5)
    assert {"closed": 1, "open": 1} in [counts(path, "regions") for path in databases(tmp_path)]
    assert not any(map(losses, databases(tmp_path)))

    gone.mkdir()
    script = f"sleep 0.5; rm -rf {gone}; exit 3"
    assert "was removed" in gputap("run", "--", "sh", "-c", script, cwd=gone, status=3).stderr


def test_run_needs_no_other_program(tmp_path):
    patch = "os.defpath = os.environ['PATH'] = '/nonexistent'"
    assert with_patch(patch, "run", "-d", tmp_path, "--", ENDINGS, "return").returncode == 5


@pytest.mark.parametrize("flags", [["-q"], ["--standby"]])
def test_a_script_with_no_first_line_runs_as_in_a_shell(flags, tmp_path):
    (script := tmp_path / "script").write_text('echo "$1"; exit 4\n')
    script.chmod(0o755)
    assert gputap("run", *flags, "--", script, "a b", cwd=tmp_path, status=4).stdout == "a b\n"


def test_sigterm_during_ingest_leaves_a_spool_and_no_partial_file(tmp_path):
    with started(*GPUTAP, "run", "-d", tmp_path, "--", MARKED, 400_000) as run:
        run.process.stdin.close()
        wait_for(lambda: any(tmp_path.glob(".*/*/*partial")) or databases(tmp_path))
        run.process.terminate()
        assert run.process.wait() in (0, 128 + signal.SIGTERM)
        with pytest.raises(ProcessLookupError):
            os.killpg(run.pid, 0)
    assert not any(tmp_path.rglob("*partial"))


def test_sigterm_during_an_export_leaves_no_file(tmp_path):
    gputap("run", "-q", "-d", tmp_path, "--", ENDINGS, "return", status=5)
    # Each export is written under another name, and then moved into place.
    patch = "os.replace = lambda *_: os.kill(os.getpid(), 15)"
    done = with_patch(patch, "convert", tmp_path, "-f", "pftrace", "-d", tmp_path / "export")
    assert done.returncode == 128 + signal.SIGTERM
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == databases(tmp_path)


def test_a_long_task_shows_its_progress_only_when_asked(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_LOG_TIMES", (0, 0.001))
    with progress.progress("silent", 1):
        pass
    with progress.shown(), progress.progress("writing", 4) as task:
        task.stage = "kernels"
        task.advance(1)
        wait_for(lambda: "gputap: writing: 25% (kernels)" in capsys.readouterr().err)
    assert "silent" not in capsys.readouterr().err
