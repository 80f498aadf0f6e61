"""The verdicts on short recordings of the scoreboard's jobs."""

import functools
import json
import re
import runpy
import statistics

import pytest

from gputap.api import Trace
from support.paths import FIXTURES, ROOT

TRUTHS = runpy.run_path(ROOT / "benchmarks" / "scoreboard" / "truths.py")["TRUTHS"]
MEASURED = json.loads((FIXTURES / "scoreboard" / "measured.json").read_text())
FAULTY = [name for name, truth in TRUTHS.items() if truth.kind]


@pytest.fixture(scope="module")
def verdict_of(h100):
    return functools.cache(lambda name: Trace(h100(name)).why())


@pytest.mark.parametrize("name", FAULTY)
def test_the_planted_fault_is_the_first_finding_and_in_its_place(verdict_of, name):
    first, truth = verdict_of(name).findings[0], TRUTHS[name]
    assert first.kind == truth.kind
    places = [*map(re.escape, MEASURED[name]["lines"]), *filter(None, [truth.place])]
    assert re.search("|".join(places), first.where)
    printed = verdict_of(name)._page(width=400).text()
    assert re.search("|".join(places), re.search("Where: .*", printed.partition("\n1. ")[2])[0])


@pytest.mark.parametrize("name", sorted(TRUTHS.keys() - FAULTY))
def test_a_healthy_job_has_no_finding(verdict_of, name):
    assert "Nothing stands out" in str(verdict_of(name))


def test_the_median_error_of_the_gains_is_under_a_fifth(verdict_of):
    errors = []
    for name in set(FAULTY) - {"leak"}:
        verdict, measured = verdict_of(name), MEASURED[name]
        real = 1 - measured["fixed_ms"] / measured["faulty_ms"]
        errors.append(abs(verdict.findings[0].gain_ns / verdict.length_ns / real - 1))
    assert statistics.median(errors) < 0.2


@pytest.mark.parametrize("name", ["uncoalesced", "tiny_grid", "pageable_copies"])
@pytest.mark.parametrize("start", range(10, 70, 7))
def test_a_few_steps_have_the_findings_of_the_whole(h100, verdict_of, name, start):
    """Their edges cut long waits, and they hold few synchronizations."""
    part = Trace(h100(name)).select(f"{start}%", f"{start + 30}%").why()
    assert {f.kind for f in part.findings} == {f.kind for f in verdict_of(name).findings}


@pytest.mark.parametrize("start", range(0, 25, 3))
def test_a_wait_for_the_loader_that_an_edge_cuts_is_no_second_fault(h100, start):
    part = Trace(h100("slow_loader")).select(f"{start}%", f"{start + 75}%").why()
    first, *others = part.findings
    assert first.kind == "input" and first.cost_ns > 0.7 * part.length_ns
    assert "host" not in {finding.kind for finding in others}


def test_copies_can_bound_a_job_without_a_doubt_about_its_path(verdict_of):
    verdict = verdict_of("pageable_copies")
    assert (verdict.bound, verdict.warnings) == ("copies", [])
