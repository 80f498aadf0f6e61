"""Where the agent cannot work, the program runs as it would have, and the loss is stored."""

import os
import resource
import shutil
import subprocess
import sys

import pytest

from support.cli import GPUTAP, gputap
from support.database import counts, databases, losses, only_database, sql
from support.paths import BUILT
from support.target import started, wait_for

ENDINGS, SANDBOXED = BUILT / "recording" / "endings", BUILT / "recording" / "sandboxed"
NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
THREADED = """#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static void* work(void* unused) { free(malloc(9)); return unused; }
int main(int count, char** arguments) {
  pthread_t thread;
  pthread_create(&thread, 0, work, 0);
  pthread_join(thread, 0);
  if (count > 1) sleep(atoi(arguments[1]));
  puts("ran");
  return 7;
}"""


def build(folder, *compiler):
    if not shutil.which(compiler[0]):
        pytest.skip(f"needs {compiler[0]}")
    program = folder / "program"
    command = [*compiler, "-xc", "-", "-pthread", "-o", program]
    subprocess.run(command, input=THREADED.encode(), check=True)
    if subprocess.run([program], capture_output=True, check=False).returncode != 7:
        pytest.skip(f"{' '.join(compiler)} makes programs that do not run on this kernel")
    return program


def needs(command):
    if subprocess.run(f"{command} true", shell=True, capture_output=True).returncode:
        pytest.skip(f"`{command}` is not permitted here")


def shell(script, folder, *flags, **options):
    return gputap("run", "-q", "-d", folder / "out", *flags, "--", "sh", "-c", script, **options)


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [
        (["musl-gcc"], "musl"),
        (["cc", "-fsanitize=thread"], "ThreadSanitizer"),
        (["cc", "-fsanitize=thread", "-static-libtsan"], "ThreadSanitizer"),
    ],
)
def test_an_incompatible_program_runs_and_is_counted(compiler, cause, tmp_path):
    program = build(tmp_path, *compiler)
    done = shell(f"{program}; exit $?", tmp_path, status=7)
    assert done.stdout == "ran\n"
    assert cause in done.stderr
    assert losses(only_database(tmp_path)) == {"descendants_not_recorded": 1}

    gputap("run", "-q", "-d", tmp_path / "root", "--", program, status=7)
    assert losses(only_database(tmp_path / "root")) == {"agent_refused": 1}
    done = gputap("run", "--standby-threads", "--", program, status=7)
    assert (done.stdout, done.stderr) == ("ran\n", "")


def test_programs_under_a_seccomp_filter_run_and_each_is_counted_once(tmp_path):
    script = f"{SANDBOXED} exec true && {SANDBOXED} exec sleep 0.7"
    done = shell(f"{script} && echo alive", tmp_path, "--strict", status=1)
    assert done.stdout == "alive\n"
    assert "seccomp" in done.stderr
    assert losses(only_database(tmp_path)) == {"descendants_not_recorded": 2}
    gputap("run", "--standby-threads", "--", SANDBOXED, "exec", "true")


@pytest.mark.parametrize(("how", "marks"), [("self", {"sandboxed": 1}), ("fork", {})])
def test_a_program_that_sandboxes_itself_keeps_its_status(how, marks, tmp_path):
    gputap("run", "-q", "-d", tmp_path, "--", SANDBOXED, how, status=7)
    assert counts(only_database(tmp_path), "samples") == marks


def test_descendants_that_do_not_load_the_agent_are_counted(tmp_path):
    program = build(tmp_path, "cc", "-static")
    done = shell(f"{program} 2 & env -i sleep 2; wait", tmp_path)
    assert "did not load the agent" in done.stderr
    assert losses(only_database(tmp_path)) == {"descendants_not_recorded": 2}


def test_ordinary_descendants_are_no_loss(tmp_path):
    shell("sleep 0.6 & (sleep 0.3; true) & seq 3 | cat; wait", tmp_path, "--strict")


def test_a_descendant_that_drops_root_is_recorded(tmp_path):
    needs(NOBODY)
    with ENDINGS.open("rb") as program:
        script = f"{NOBODY} /proc/self/fd/{program.fileno()} return 2>&1; true"
        done = shell(script, tmp_path, "--strict", pass_fds=[program.fileno()])
    assert done.stdout == ""
    assert {"closed": 1, "open": 1} in [counts(path, "regions") for path in databases(tmp_path)]


@pytest.mark.parametrize("namespace", ["--mount", "--net"])
def test_a_descendant_with_its_own_tmp_or_network_is_recorded(namespace, tmp_path):
    needs(f"unshare {namespace}")
    (temporary := tmp_path / "tmp").mkdir()
    hide = 'mount -t tmpfs none "${GPUTAP_COLLECTOR%/*}" &&' if namespace == "--mount" else ""
    script = f"unshare {namespace} sh -c '{hide} exec {ENDINGS} return'; true"
    shell(script, tmp_path, "--strict", env=os.environ | {"TMPDIR": str(temporary)})
    assert {"closed": 1, "open": 1} in [counts(path, "regions") for path in databases(tmp_path)]


def test_a_descendant_that_outlives_the_program_is_counted(tmp_path):
    script = "sleep 600 >/dev/null 2>&1 &"
    command = [*GPUTAP, "run", "-q", "-d", tmp_path, "--", "sh", "-c", script]
    with started(*command, stderr=subprocess.PIPE) as run:
        status, output = run.finish()
    assert status == 0
    assert "sleep outlived the program" in output
    assert losses(only_database(tmp_path)) == {"descendants_not_recorded": 1}


@pytest.mark.parametrize("hard", [200, 4096])
def test_many_descendants_under_a_low_limit_of_open_files(hard, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard))

    marked = BUILT / "recording" / "marked"
    script = f"""ulimit -n; exec 3<&0
        for i in $(seq 40); do {marked} 1 <&3 & done
        sleep 1; echo started; wait"""
    command = [*GPUTAP, "run", "-q", "-d", tmp_path, "--", "sh", "-c", script]
    with started(*command, preexec_fn=limit) as run:
        assert (run.read_line(), run.read_line()) == ("64", "started")
        assert run.finish()[0] == 0
    recorded = sum("flood" in counts(path, "regions") for path in databases(tmp_path))
    lost = sum(losses(path).get("descendants_not_recorded", 0) for path in databases(tmp_path))
    # `sleep` may be among the lost.
    assert (recorded, lost) == (40, 0) if hard > 200 else 40 <= recorded + lost <= 41
    assert recorded >= 20


def test_a_flight_recorder_forgets_workers_that_ended_before_its_window(tmp_path):
    script = f"""
import gputap, select, subprocess, sys
subprocess.run([{str(ENDINGS)!r}, "return"])
print("ended", flush=True)
while not select.select([sys.stdin], [], [], 0.02)[0]:
    gputap.mark("progress")
"""
    command = ["run", "-q", "--flight", "0.5", "-d", tmp_path, "--", sys.executable, "-c", script]
    with started(*GPUTAP, *command) as run:
        run.read_line()

        def spooled():
            return b"".join(path.read_bytes() for path in tmp_path.glob(".*/*/state.json"))

        wait_for(lambda: b'"forgotten": [[' in spooled() and len([*tmp_path.glob(".*/*")]) == 1)
        assert run.finish()[0] == 0
    assert sql(only_database(tmp_path), "SELECT count(*) FROM regions") == [(0,)]
