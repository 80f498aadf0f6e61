"""What a release offered keeps working, and the command line and the API give the same answers."""

import dataclasses
import json
import re

import pytest

import gputap
from gputap.cli.main import main
from support import surface

PAIRS = {
    "summary": lambda trace: trace.summary(),
    "summary --by python --summary-by-rank": lambda t: t.summary(by="python", by_rank=True),
    "summary -T --region-categories HIP": lambda t: t.rename("truncated").summary(
        categories=["HIP"]
    ),
    "summary --start 30% --inclusive no": lambda t: t.select("30%", inclusive=False).summary(),
    "summary --by operator --summary-by-rank": lambda t: t.summary(by="operator", by_rank=True),
    "summary --by class": lambda trace: trace.summary(by="class"),
    "summary --by module": lambda trace: trace.summary(by="module"),
    "summary --by phase": lambda trace: trace.summary(by="phase"),
    "roofline": lambda trace: trace.roofline(),
    "memory": lambda trace: trace.memory(),
    "steps": lambda trace: trace.steps(),
    "why": lambda trace: trace.why(),
    "threads": lambda trace: trace.threads(),
    "hotspots": lambda trace: trace.hotspots(),
    "waits": lambda trace: trace.waits(),
    "critical-path": lambda trace: trace.critical_path(),
    "whatif": lambda trace: trace.whatif(),
    "whatif --speedup transpose=2": lambda trace: trace.whatif({"transpose": 2}),
    "ranks": lambda trace: trace.ranks(),
    "diff TRACE": lambda trace: trace.diff(trace),
}
BREAKDOWNS = ("--by class", "--by operator", "--by module", "--by phase")
# The keys of `summary` that are there only with one of these options.
ASKED_FOR = {
    **{option.split()[1]: [option] for option in (*BREAKDOWNS, "--by python")},
    **dict.fromkeys(("device", "step_ns"), BREAKDOWNS),
    **dict.fromkeys(("model_flops_utilization", "unknown_flops_share"), BREAKDOWNS),
    "graphs": ["--by operator", "--by module"],
    "processes": ["--summary-by-rank"],
}


@pytest.fixture(scope="module")
def current():
    return surface.current()


def printed(command, capsys):
    name, *options = command.replace("TRACE", str(surface.TRACE)).split()
    assert main([name, str(surface.TRACE), *options, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_all_that_was_released_is_still_there(current):
    released = {fact for fact, release in surface.read_golden().items() if release}
    assert len(released) > 2000
    assert sorted(released - current) == []


def test_each_change_to_the_surface_is_in_the_golden_file(current):
    golden = surface.read_golden()
    unreleased = {fact for fact, release in golden.items() if not release}
    changed = sorted((current - set(golden)) | (unreleased - current))
    assert not changed, "run scripts/update-surface, and commit tests/surface.txt"


@pytest.mark.parametrize("command", PAIRS)
def test_a_commands_json_is_its_methods_result(command, capsys):
    result = PAIRS[command](gputap.open(surface.TRACE))
    fields = json.loads(json.dumps(dataclasses.asdict(result)))
    answer = printed(command, capsys)
    assert answer == json.loads(result.to_json())
    assert without_nulls(answer) == without_nulls(fields)


def without_nulls(value):
    if isinstance(value, dict):
        return {surface.json_key(k): without_nulls(v) for k, v in value.items() if v is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def test_each_analysis_is_among_the_pairs():
    with_json = {n for n, p in surface.commands().items() if "--json" in p._option_string_actions}
    methods = {name.replace("_", "-") for name in vars(gputap.Trace)}
    assert {command.split()[0] for command in PAIRS} == (with_json & methods) - {"query"}


def test_the_json_of_a_query_has_the_methods_rows(capsys):
    sql = "SELECT k.name, r.name, 1 AS 'name:1' FROM kernels k, regions r ORDER BY 1, 2 LIMIT 2"
    assert main(["query", str(surface.TRACE), "-q", sql, "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["columns"] == ["name", "name:2", "name:1"]
    assert answer["rows"] == gputap.open(surface.TRACE).query(sql)
    assert len(set(answer["rows"][0].values())) == 3


@pytest.mark.parametrize("command", PAIRS)
def test_the_released_keys_are_printed(command, capsys):
    answer = printed(command, capsys)
    pattern = re.compile(rf"json {command.split()[0]} ([^ {{]+)")
    for fact, release in surface.read_golden().items():
        if not release or not (match := pattern.fullmatch(fact)):
            continue
        keys = match[1].replace("[]", "").split(".")[1:]
        if command.startswith("summary") and not is_asked_for(keys, command):
            continue
        values = [answer]
        for key in keys:
            found = [value[key] for value in values if value is not None]
            values = [item for f in found for item in (f if isinstance(f, list) else [f])]


def is_asked_for(keys, command):
    if keys[:2] == ["processes", "processes"]:
        return False  # A process inherits the field, and leaves it empty.
    of_summaries = keys[:2] if keys[0] == "processes" else keys[:1]
    needs = [ASKED_FOR[key] for key in of_summaries if key in ASKED_FOR]
    return all(any(option in command for option in options) for options in needs)


def test_every_type_in_a_result_is_exported():
    pending = [surface.hints(f).get("return") for f in surface.public_functions()]
    seen = set()
    while pending:
        for _, part in surface.parts(pending.pop()):
            if dataclasses.is_dataclass(part) and part not in seen:
                seen.add(part)
                pending += [surface.hints(part)[field.name] for field in dataclasses.fields(part)]
    assert gputap.Statistic in seen
    assert [c for c in seen if getattr(gputap, c.__name__, None) is not c] == []
    assert {cls.__name__ for cls in seen} <= set(gputap.__all__)


@pytest.mark.parametrize(
    "call",
    [
        lambda trace: trace.select(pids=5),
        lambda trace: trace.select(ranks="0-1"),
        lambda trace: trace.select("1s", start_marker="step"),
        lambda trace: trace.rename("short"),
        lambda trace: trace.summary(by="colour"),
        lambda trace: trace.summary().show(top=-1),
    ],
)
def test_the_api_checks_its_options(call):
    with pytest.raises(gputap.UsageError):
        call(gputap.open(surface.TRACE))
