"""Under `run`, a program sees the world that it would have seen anyway."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gputap as package
from support.cli import GPUTAP, gputap, refusal
from support.database import counts, only_database, sql
from support.paths import BUILT, ROOT
from support.target import started

ENDINGS = BUILT / "recording" / "endings"
COUNTS_SIGNALS = """
import signal
waited = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, waited)
print("ready", flush=True)
while (number := signal.sigwait(waited)) != signal.SIGUSR1:
    print(signal.Signals(number).name, flush=True)
raise SystemExit(7)
"""


def test_input_and_output_pass_through_untouched(tmp_path):
    done = gputap("run", "-d", tmp_path, "--", "sh", "-c", "cat; echo oops >&2", input="a\nb")
    assert done.stdout == "a\nb"
    assert done.stderr.startswith("oops\n")


def test_threads_descriptors_and_signal_settings_are_as_without_us(tmp_path):
    look = ["sh", "-c", "ls /proc/$$/fd; exec grep -E '^(Threads|Sig[BIC])' /proc/self/status"]
    plain = subprocess.run(look, capture_output=True, text=True, check=True).stdout
    seen = gputap("run", "-q", "-d", tmp_path, "--", *look).stdout
    # glibc's posix_spawn leaves its own two signals ignored, until the new glibc takes them.
    assert seen.replace("SigIgn:\t000000018", "SigIgn:\t000000000") == plain


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_reaches_the_programs_handler_once(send, tmp_path):
    with started(
        *GPUTAP, "run", "-q", "-d", tmp_path, "--", sys.executable, "-c", COUNTS_SIGNALS
    ) as run:
        run.read_line()
        for number in (signal.SIGTERM, signal.SIGINT):
            send(run.pid, number)
            assert run.read_line() == number.name
        assert run.finish(signal.SIGUSR1) == (7, "")
    only_database(tmp_path)


def test_python_forks_without_a_warning_about_threads(record_python):
    script = "import os\nassert len(os.listdir('/proc/self/task')) == 1\ngputap.mark('alone')"
    assert counts(record_python(script), "samples") == {"alone": 1}


def test_the_users_own_preload_stays(tmp_path):
    look = ["grep", "-c", "libm.so", "/proc/self/maps"]
    environment = os.environ | {"LD_PRELOAD": "libm.so.6"}
    assert int(gputap("run", "-q", "-d", tmp_path, "--", *look, env=environment).stdout) > 0


def test_an_address_sanitizer_build_runs_and_is_recorded(tmp_path):
    include, program = Path(package.__file__).with_name("include"), tmp_path / "asan"
    source = ROOT / "tests" / "recording" / "endings.c"
    subprocess.run(["cc", "-fsanitize=address", f"-I{include}", source, "-o", program], check=True)
    gputap("run", "-q", "-d", tmp_path, "--", program, "_exit", status=3)
    assert counts(only_database(tmp_path), "regions") == {"closed": 1, "open": 1}


def test_an_installation_whose_path_has_a_space_and_a_colon_works(tmp_path):
    site = tmp_path / "my site: 1"
    shutil.copytree(Path(package.__file__).parent, site / "gputap")
    for bundled in Path(package.__file__).parents[1].glob("gputap.libs"):
        shutil.copytree(bundled, site / bundled.name)
    start = f"import sys; sys.path[:0] = {[str(site), *sys.path]}; import gputap.__main__"
    command = [sys.executable, "-S", "-c", start, "run", "-q", "-d", tmp_path / "out", "--"]
    script = f"echo $LD_PRELOAD; exec {ENDINGS} return"
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run([*command, "sh", "-c", script], capture_output=True, env=environment)
    assert done.returncode == 5, done.stderr
    agent = Path(done.stdout.decode().strip())
    assert agent.read_bytes() == (site / "gputap/_native/lib" / agent.name).read_bytes()
    assert counts(only_database(tmp_path / "out"), "regions") == {"closed": 1, "open": 1}


def test_quotes_and_stray_bytes_in_a_command_line_are_stored_as_text(tmp_path):
    gputap("run", "-q", "-d", tmp_path, "--", ENDINGS, 'it\'s "x"\udcff;--', status=5)
    ((command,),) = sql(only_database(tmp_path), "SELECT command FROM processes")
    assert '"x"\\xff;--' in command


def test_a_missing_program_is_named(tmp_path):
    assert "no-such-program" in refusal("run", "-d", tmp_path, "--", "no-such-program")


def test_recording_nothing_is_said(tmp_path):
    program = tmp_path / "static"
    source = b"int main() { return 0; }"
    subprocess.run(["cc", "-static", "-xc", "-", "-o", program], input=source, check=True)
    assert "nothing was recorded" in refusal("run", "--strict", "-d", tmp_path, "--", program)
