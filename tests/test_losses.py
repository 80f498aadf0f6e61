"""The table of losses: it covers the sources, and the docs follow it."""

import ast
import re
import subprocess
import sys

import pytest

from gputap.losses import KINDS, Unit, describe, shares
from support.paths import ROOT

NAME = re.compile(r"[a-z][a-z0-9_]+")


def native_names():
    for path in (ROOT / "native").rglob("*"):
        if path.suffix in (".cpp", ".h"):
            # The collector adds its own counters to the agent's.
            function = "(?:lose|add)" if path.parent.name == "collector" else "lose"
            yield from re.findall(rf'\b{function}\(\s*"(\w+)"', path.read_text())


def python_names():
    """First arguments of `lose` and `Loss`, and keys of anything called `losses`."""
    package = ROOT / "src" / "gputap"
    nodes = [n for path in package.rglob("*.py") for n in ast.walk(ast.parse(path.read_text()))]
    constants = {
        ast.unparse(node.targets[0]): node.value
        for node in nodes
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).isupper()
    }
    for node in nodes:
        match node:
            case ast.Call(func=ast.Attribute(attr="lose") | ast.Name(id="lose" | "Loss")):
                names = node.args[:1]
            case ast.Subscript(ctx=ast.Store()) if ast.unparse(node.value).endswith("losses"):
                names = [node.slice]
            case ast.Assign(targets=[ast.Name(id="losses")], value=ast.Call(args=[ast.Dict()])):
                names = node.value.args[0].keys
            case _:
                continue
        for name in names:
            name = constants.get(ast.unparse(name), name)
            if isinstance(name, ast.Constant) and NAME.fullmatch(str(name.value)):
                yield name.value


def test_every_loss_in_the_sources_has_a_row():
    found = {*native_names(), *python_names()}
    assert {"dropped_records", "cupti_failed", "unusable_rows", "cpu_stacks_cut"} <= found
    assert found - set(KINDS) == set()


def test_the_rows_are_sorted_sentences():
    assert list(KINDS) == sorted(KINDS)
    for kind in KINDS.values():
        assert kind.meaning.endswith(".")
        assert kind.fix.endswith(".")


def test_the_page_is_made_from_the_table():
    command = [sys.executable, ROOT / "scripts" / "losses_page.py"]
    made = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (ROOT / "docs" / "losses.md").read_text() == made, "run scripts/write-losses-page"


def test_a_loss_changes_only_the_answers_that_read_what_it_damages():
    assert describe("gpu_records_dropped").hides_gpu_work
    assert describe("gpu_records_dropped").changes("why")
    assert not describe("pc_samples_dropped").hides_gpu_work
    assert not describe("pc_samples_dropped").changes("why")
    assert describe("pc_samples_dropped").changes("hotspots")
    assert describe("pc_samples_dropped").changes("report")


def test_an_unknown_name_may_hide_anything():
    kind = describe("from_a_later_version")
    assert kind.hides_gpu_work
    assert kind.changes("threads")
    assert "from_a_later_version" in kind.sentence(3)


def test_a_share_is_of_what_was_recorded_plus_what_is_missing():
    counts = {
        "pc_samples_dropped": 10,
        "pc_samples_without_pc": 20,
        "pc_samples_unresolved": 35,
        "cupti_failed": 1,
    }
    assert shares(counts, {Unit.PC_SAMPLES: 70}) == pytest.approx(
        {"pc_samples_dropped": 0.1, "pc_samples_without_pc": 0.2, "pc_samples_unresolved": 0.35}
    )
    assert shares({"cpu_stacks_cut": 2}, {Unit.CPU_SAMPLES: 0}) == {}


@pytest.mark.parametrize(
    ("name", "count", "share", "ending"),
    [
        ("pc_samples_dropped", 1200, 0.15, "were read (1,200 PC samples, 15.0%)."),
        ("pc_samples_dropped", 2, 1e-6, "were read (2 PC samples, under 0.1%)."),
        ("pc_samples_dropped", 1, None, "were read (1)."),
        ("cupti_failed", 1, None, "after it."),
    ],
)
def test_a_sentence_ends_with_the_amount(name, count, share, ending):
    assert describe(name).sentence(count, share).endswith(ending)
