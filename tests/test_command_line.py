import json
import os
import signal
import subprocess
import sys

import pytest

from gputap.cli.main import build_parser, main
from support.cli import gputap
from support.foreign import kineto_event, write_json
from support.surface import TRACE

(COMMANDS,) = (a.choices for a in build_parser()._actions if isinstance(a.choices, dict))
HEAVY = {"numpy", "rich", "jinja2", "msgspec", "sqlite3", "pynvml", "shtab"}


def imported_by(*words):
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
    script += "from gputap.cli.main import main, build_parser;" + ";".join(words)
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


def test_help_imports_nothing_heavy():
    assert not imported_by("build_parser()") & HEAVY
    loaded = imported_by("main(['--help'])")
    assert not [name for name in loaded if name.startswith("gputap.cli.commands.")]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_and_is_listed_by_its_first_line(name, capsys):
    first_line = COMMANDS[name].description.partition("\n")[0]
    for words in (["--help"], [name, "--help"]):
        with pytest.raises(SystemExit, match="0"):
            main(words)
        assert "".join(first_line.split()) in "".join(capsys.readouterr().out.split())


def test_version():
    assert gputap("--version").stdout.split()[0] == "gputap"


def test_bash_completes_commands_options_and_files(tmp_path):
    (tmp_path / "completion").write_text(gputap("completion", "bash").stdout)
    (tmp_path / "trace.db").touch()

    def offered(line):
        script = f"""source completion; COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}
            _shtab_gputap; echo "${{COMPREPLY[@]}}" """
        return subprocess.check_output(["bash", "-c", script], cwd=tmp_path, text=True).split()

    assert offered("gputap cri") == ["critical-path"]
    assert offered("gputap whatif --spe") == ["--speedup"]
    assert offered("gputap why tra") == ["trace.db"]


@pytest.mark.parametrize("words", [["--verbose", "why"], ["why", "--verbose"]])
def test_verbose_logs_the_machine_the_inputs_and_a_failures_traceback(words, capsys):
    assert main([*words, str(TRACE), "--json"]) == 0
    answer, log = capsys.readouterr()
    assert json.loads(answer)["gpus"]
    assert all(text in log for text in ("] gputap 0.", "] Python 3.", f"] opened {TRACE}"))
    assert main([*words, "nowhere"]) == 1
    assert "] Traceback" in capsys.readouterr().err
    assert main(["why", str(TRACE)]) == 0
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("name", [n for n in COMMANDS if "--top" in COMMANDS[n].format_usage()])
def test_top_takes_zero_and_refuses_less(name, capsys):
    traces = [str(TRACE)] * (2 if name == "diff" else 1)
    assert main([name, *traces, "--top", "0"]) == 0
    assert "shows all" not in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        main([name, *traces, "--top", "-1"])


TERMINATED_EXPORT = """import os, signal, sys
from gputap.cli.main import main
from gputap.export import convert
def write_some(processes, file, style):
    file.write(b"the first packets")
    os.kill(os.getpid(), signal.SIGTERM)
    signal.pause()
convert.write_packets = write_some
sys.exit(main())"""


def test_sigterm_during_an_export_leaves_no_file(tmp_path):
    events = [kineto_event("kernel", "gemm", 10, 5, 0, 7)]
    write_json(tmp_path / "trace.json", {"traceEvents": events})
    (scratch := tmp_path / "scratch").mkdir()
    words = ["convert", "trace.json", "-f", "csv", "pftrace", "-d", "out"]
    done = subprocess.run(
        [sys.executable, "-c", TERMINATED_EXPORT, *words],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        capture_output=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (128 + signal.SIGTERM, b"")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["scratch", "trace.json"]
