"""Whom an attach reaches, and how it refuses the others."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gputap as api
from gputap._native import library_path
from gputap.capture import proc
from gputap.capture.attach import refusals
from support.cli import GPUTAP, refusal
from support.database import counts, databases, notes, only_database, sql
from support.hostile import record
from support.paths import BUILT, ROOT
from support.target import attached, started, wait_for

RESTRICTED = BUILT / "attach" / "restricted"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
NAMESPACES = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]


def needs(*command):
    if subprocess.run([*command, "true"], capture_output=True, check=False).returncode:
        pytest.skip(f"{command[0]} is not permitted here")


def only_child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def assert_recorded(target, pid, folder, **options):
    with attached(pid, folder, **options):
        inner_pid = int(target.ask())
    assert target.finish()[0] == 0
    path = only_database(folder)
    assert counts(path, "samples") == {"line": 1}
    assert sql(path, "SELECT pid, tid FROM samples") == [(inner_pid, inner_pid)]
    return path


def assert_refused(target, tmp_path, cause):
    assert cause in refusal("attach", target.pid, "-d", tmp_path / "out")
    assert databases(tmp_path) == []
    assert target.ask() == str(target.pid)


def test_a_late_attach_says_what_it_cannot_see(tmp_path):
    with started(RESTRICTED) as target:
        target.ask()
        assert "NVTX" in notes(assert_recorded(target, target.pid, tmp_path))


def test_standby_with_threads_is_reached_without_ptrace(tmp_path):
    # We are its tracer, so nobody else can be.
    with started(*GPUTAP, "run", "--standby-threads", "--", RESTRICTED, "traced") as target:
        target.ask()
        wait_for(lambda: proc.threads_named(target.pid, "gputap-agent"))
        assert "NVTX" not in notes(assert_recorded(target, target.pid, tmp_path))


def test_standby_with_no_gpu_runtime_is_reached_by_the_injector(tmp_path):
    with started(*GPUTAP, "run", "--standby", "--", RESTRICTED) as target:
        target.ask()
        assert proc.thread_ids(target.pid) == [target.pid]
        assert "NVTX" not in notes(assert_recorded(target, target.pid, tmp_path))
    with started(*GPUTAP, "run", "--standby", "--", RESTRICTED, "traced") as target:
        target.ask()
        assert_refused(target, tmp_path / "traced", "--standby-threads")


def test_a_chrooted_process_is_reached(tmp_path):
    needs("chroot", "/")
    jail = tmp_path / "jail"
    (jail / "tmp").mkdir(parents=True)
    # The wheel's agent is built for glibc 2.28, where libpthread and libdl are apart from libc.
    needed = subprocess.check_output(["ldd", RESTRICTED, library_path("agent")], text=True)
    libraries = set(re.findall(r"(/\S+) \(0x", needed))
    subprocess.run(["cp", "--parents", *libraries, jail], check=True)
    shutil.copy(RESTRICTED, jail)
    with started("chroot", jail, "/restricted") as target:
        target.ask()
        assert_recorded(target, target.pid, tmp_path / "out")


def test_a_go_program_with_no_safe_thread_is_refused_as_such(tmp_path):
    # Like Go's threads, this one's stack cannot be unwound. The section is what marks Go programs.
    source = b"""#include <stdio.h>
    #include <unistd.h>
    __attribute__((section(".go.buildinfo"), used)) char info[] = "Go";
    int main() { for (char line[9]; fgets(line, 9, stdin);) dprintf(1, "%d\\n", getpid()); }"""
    flags = ["-O2", "-fno-asynchronous-unwind-tables", "-fomit-frame-pointer"]
    subprocess.run(["cc", *flags, "-xc", "-", "-o", tmp_path / "go"], input=source, check=True)
    with started(tmp_path / "go") as target:
        target.ask()
        assert_refused(target, tmp_path, "is a Go program")


def test_a_process_in_other_namespaces_that_cannot_see_our_files_is_reached(tmp_path):
    needs(*NAMESPACES)
    hide = f"mount -t tmpfs none {Path(api.__file__).parent} && exec {RESTRICTED}"
    with started(*NAMESPACES, "sh", "-c", hide) as target:
        assert target.ask() == "1"
        assert_recorded(target, only_child(target.pid), tmp_path)


def test_root_reaches_another_users_process(tmp_path):
    needs(*NOBODY)
    with RESTRICTED.open("rb") as program:
        fd = program.fileno()
        with started(*NOBODY, f"/proc/self/fd/{fd}", pass_fds=[fd]) as target:
            target.ask()
            assert_recorded(target, target.pid, tmp_path)


def test_no_capability_is_needed_for_a_process_of_the_same_user(tmp_path, monkeypatch):
    plain = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    monkeypatch.setattr("support.target.GPUTAP", [*plain, *GPUTAP])
    with started(*plain, RESTRICTED) as target:
        target.ask()
        assert_recorded(target, target.pid, tmp_path)


def test_a_seccomp_filter_that_allows_what_we_need_is_no_obstacle(tmp_path):
    with started(RESTRICTED, "no-reboot") as target:
        target.ask()
        assert_recorded(target, target.pid, tmp_path)


def test_descendants_are_recorded_on_request(tmp_path):
    with started("sh", "-c", f"{RESTRICTED}; exit") as target:
        child = int(target.ask())
        with attached(target.pid, tmp_path, "--children"):
            target.ask()
    found = {
        sql(p, "SELECT pid FROM processes")[0][0]: counts(p, "samples") for p in databases(tmp_path)
    }
    assert found == {target.pid: {}, child: {"line": 1}}


def test_the_python_api_attaches_and_raises_a_refusal(tmp_path):
    with started(RESTRICTED) as target:
        target.ask()
        with api.attach(target.pid, tmp_path) as recording:
            target.ask()
            with pytest.raises(api.AttachError, match="already being recorded, by another attach"):
                api.attach(target.pid, tmp_path)
    assert recording.databases == [only_database(tmp_path)]
    assert counts(recording.databases[0], "samples") == {"line": 1}


def test_no_process_a_zombie_and_a_thread_are_refused(tmp_path):
    with started("true") as ended:
        wait_for(lambda: proc.Stat.read(ended.pid).is_dead)
        assert "zombie" in refusal("attach", ended.pid, "-d", tmp_path)
    assert "no process" in refusal("attach", 2**22 + 1, "-d", tmp_path)
    script = "import threading; t = threading.Thread(target=input); t.start(); print(t.native_id)"
    with started(sys.executable, "-uc", script) as target:
        line = refusal("attach", target.read_line(), "-d", tmp_path)
    assert f"is a thread; attach to its process, {target.pid}" in line


@pytest.mark.parametrize(("how", "cause"), [("traced", "is traced by"), ("no-threads", "seccomp")])
def test_a_process_that_would_be_harmed_is_refused(how, cause, tmp_path):
    with started(RESTRICTED, how) as target:
        target.ask()
        assert_refused(target, tmp_path, cause)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-static"], "statically linked"),
        (["-fsanitize=thread", "-static-libtsan"], "ThreadSanitizer"),
    ],
)
def test_a_program_that_cannot_take_the_agent_is_refused(flags, cause, tmp_path):
    source, include = ROOT / "tests/attach/restricted.c", Path(api.__file__).with_name("include")
    subprocess.run(["cc", *flags, f"-I{include}", source, "-o", tmp_path / "static"], check=True)
    with started(tmp_path / "static") as target:
        target.ask()
        assert_refused(target, tmp_path, cause)


def test_a_stopped_process_is_refused_and_stays_stopped(tmp_path):
    with started(RESTRICTED) as target:
        target.ask()
        target.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: proc.Stat.read(target.pid).state == "T")
        assert "kill -CONT" in refusal("attach", target.pid, "-d", tmp_path)
        assert proc.Stat.read(target.pid).state == "T"


def test_a_lack_of_permission_names_the_capability(tmp_path, monkeypatch):
    needs(*NOBODY)
    monkeypatch.setattr("support.cli.GPUTAP", ["setpriv", "--bounding-set=-sys_ptrace", *GPUTAP])
    with started(*NOBODY, "sh", "-c", "while read _; do echo $$; done") as target:
        target.ask()
        assert_refused(target, tmp_path, "belongs to user 65534, and gputap lacks CAP_SYS_PTRACE")


def test_a_process_under_run_is_refused(tmp_path):
    with started(*GPUTAP, "run", "-q", "-d", tmp_path / "run", "--", RESTRICTED) as run:
        assert "by `gputap run`" in refusal("attach", run.ask(), "-d", tmp_path / "out")


def test_a_process_that_ends_during_the_attach_is_said_to_have_ended(tmp_path, monkeypatch):
    def end_first(*arguments):
        target.process.kill()
        wait_for(lambda: proc.Stat.read(target.pid).is_dead)
        return check(*arguments)

    check = refusals.check_injectable
    monkeypatch.setattr(refusals, "check_injectable", end_first)
    with started(RESTRICTED) as target:
        target.ask()
        with pytest.raises(api.AttachError, match="has ended"):
            record(target.pid, tmp_path)
