"""Runs the commands and the Python of the README and docs/.

Their `out`, `train.py`, PID and the like are made here, with the stand-in CUDA. Output that a page
shows for one of the fixtures must be what gputap prints.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gputap as api
from gputap.cli.main import build_parser, main
from support.cli import gputap
from support.paths import BUILT, ROOT
from support.target import started

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# From `gputap` to the end of its line, or of a quotation or a continuation that spans lines.
COMMAND = re.compile(
    r"^(?:\$ )?(?:sudo |\w+=\S+ |(?:mpirun|srun) .*?)*(?:\S*/)?gputap "
    r"""((?:"[^"]*"|'[^'\n]*'|\\\n|[^\n"'|&>])*).*\n((?:(?!\$ ).*\n)*)""",
    re.MULTILINE,
)
TRAINING = """import gputap, time
stream(7)
for step in range(6):
    with gputap.range("step"):
        with gputap.range("load"): time.sleep(0.02), copy(7)
        launch(b"gemm", 7), launch(b"decay", 7), synchronize(7, None)"""


def blocks(page, *languages):
    return [text for language, text in BLOCK.findall(page.read_text()) if language in languages]


def commands(page):
    """Each as its words, and the output that is shown for it."""
    for block in blocks(page, "", "sh", "bash", "console"):
        for line in re.finditer(r"^(?!gputap \d)", block, re.MULTILINE):
            if found := COMMAND.match(block, line.start()):
                text = re.sub(r"\$\(.*?\)", "PID", found[1]).replace("\\\n", " ")
                words = shlex.split(text, comments=True)
                yield words, found[2] if found[0].startswith("$ ") else ""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    program = [sys.executable, ROOT / "tests" / "cuda" / "program.py", BUILT / "cuda"]
    flags = ["--metrics", "--pc-sampling", "--python-stacks", "--cpu-sampling", 200]
    script = f"start({str(folder)!r})\n{TRAINING}"
    environment = os.environ | {"RANK": "0"}
    gputap("run", *flags, "-d", folder / "out", "--", *program, script, env=environment)
    return folder / "out"


@pytest.fixture
def readers_folder(recording, tmp_path, monkeypatch):
    for name in ("out", "before", "after"):
        shutil.copytree(recording, tmp_path / name)
    for name in ("examples", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def with_stand_ins(words, pid):
    words = [str(pid) if re.fullmatch(r"\$?\w*PID\w*(\.\.\.)?|\$.*", w) else w for w in words]
    parsed = build_parser().parse_args(words)
    if words[0] == "run" and not any(
        Path(word).suffix and Path(word).exists() for word in parsed.command
    ):
        return [*words[: -len(parsed.command)], "--", "python", "-c", "pass"]
    if words[0] in ("attach", "hang"):
        # A page's pid must never reach a real process.
        shown = [*vars(parsed).get("pids", ()), *map(vars(parsed).get, ("pid", "flag"))]
        words = [str(pid) if word.isdecimal() and int(word) in shown else word for word in words]
        return words + ["--duration", "0.1s"] * (words[0] == "attach")
    named = vars(parsed)
    traces = [
        *named.get("traces", ()),
        *(named.get("input") or ()),
        *map(named.get, ("before", "after")),
    ]
    return ["before" if word in traces and not Path(word).exists() else word for word in words]


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_commands_run(page, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for written, shown in commands(page):
        with started(sys.executable, "-c", "print(flush=True), input()") as target:
            target.read_line()
            words = with_stand_ins(written, target.pid)
            # These need a browser, a cluster, a crash or a GPU; their options have been parsed.
            if {"view", "recover", "--scheduler", "--self-test"} & set(words):
                continue
            if words[0] in ("run", "attach", "hang", "--version"):
                gputap(*words)
                # The page goes on as if that program had used a GPU.
                if words[0] == "attach" and "-d" in words:
                    shutil.copytree("before", words[words.index("-d") + 1], dirs_exist_ok=True)
                continue
        assert main(words) == 0, written
        printed = ["".join(line.split()) for line in capsys.readouterr().out.splitlines()]
        if any(word.startswith("tests/fixtures/") for word in words):
            assert {"".join(line.split()) for line in shown.splitlines()} <= {"", *printed}


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_python_compiles_and_what_reads_a_trace_runs(page):
    for block in blocks(page, "python"):
        code = compile(block, page.name, "exec")
        if "gputap.open(" in block and not re.search(r"gputap\.(record|attach)\(", block):
            exec(code, {"gputap": api})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_and_scripts_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}
    for path in re.findall(r"(?<![\w/])(?:scripts|\.ci|benchmarks|examples)/[\w./-]*\w", text):
        assert (ROOT / path).exists(), path


@pytest.mark.slow
def test_the_readmes_demo(tmp_path):
    command = [ROOT / "scripts" / "demo", "-d", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    printed = done.stderr
    assert "Pad 32,001 to 32,064" in done.stdout
    (timeline,) = tmp_path.rglob("*.pftrace")
    assert str(timeline) in printed
    assert "normalize" in printed


def test_the_readmes_verdict_is_that_of_the_demos_recording(h100):
    shown = blocks(ROOT / "README.md", "")[0].partition("\n")[2].replace("...", "")
    printed = "".join(gputap("why", h100("llama")).stdout.split())
    assert [line for line in shown.splitlines() if "".join(line.split()) not in printed] == []


def test_the_architecture_page_names_every_folder_and_top_module():
    text = (ROOT / "docs" / "architecture.md").read_text()
    listed = set(re.findall(r"`([\w.]+)`", " ".join(re.findall(r"^\| (`.*?) \|", text, re.M))))
    package = ROOT / "src" / "gputap"
    entries = [*package.glob("*.py"), *(path.parent for path in package.glob("*/__init__.py"))]
    entries += [path for path in (ROOT / "native").iterdir() if path.is_dir()]
    assert {path.name for path in entries} - listed == {"__init__.py", "__main__.py"}


def test_the_api_reference_is_made_from_the_code():
    page = subprocess.check_output([sys.executable, ROOT / "scripts" / "api_page.py"], text=True)
    assert all(f"### {name}\n" in page for name in api.__all__)
    assert page == (ROOT / "docs" / "api.md").read_text(), "run scripts/update-surface"


def test_the_reference_names_every_command_and_option():
    text = (ROOT / "docs" / "reference.md").read_text()
    (parsers,) = (a.choices for a in build_parser()._actions if isinstance(a.choices, dict))
    for name in parsers:
        assert re.search(rf"`{name}\b", text), name
    everywhere = "".join(page.read_text() for page in PAGES)
    actions = {
        a for parser in parsers.values() for a in parser._actions if a.help != "==SUPPRESS=="
    }
    spellings = [action.option_strings for action in actions if action.option_strings]
    unnamed = [
        s for s in spellings if not any(re.search(rf"(?<!\w){o}(?![\w-])", everywhere) for o in s)
    ]
    assert unnamed == []
