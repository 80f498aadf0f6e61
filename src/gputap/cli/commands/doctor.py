"""Show what works on this machine, and how to mend the rest."""

import argparse
from collections.abc import Sequence

from gputap.cli.output import add_json_option, print_json, printable, say
from gputap.errors import GputapError, UsageError
from gputap.model import Check


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--self-test",
        action="store_true",
        help="also record a tiny kernel in each way, and check the recordings",
    )
    parser.add_argument(
        "--pc-sampling", action="store_true", help="let the self-test try PC sampling too"
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.capture.doctor.checks import diagnose

    if arguments.pc_sampling and not arguments.self_test:
        raise UsageError("--pc-sampling belongs to --self-test")
    diagnosis = diagnose()
    if not arguments.json:
        print(f"gputap {diagnosis.version} on {diagnosis.system}\n")
        _print_checks(diagnosis.checks)
    if not arguments.self_test:
        if arguments.json:
            print_json(diagnosis)
        return 0

    from gputap.capture.doctor.self_test import self_test

    trials = self_test(arguments.pc_sampling, say)
    failed = [trial for trial in trials if not all(check.ok for check in trial.checks)]
    if arguments.json:
        print_json({**vars(diagnosis), "self_test": trials, "passed": bool(trials) and not failed})
    for trial in () if arguments.json else trials:
        print(f"\n{trial.runtime}: {trial.way}")
        _print_checks(trial.checks)
        for note in trial.notes:
            print(printable(f"    Note: {note}"))
    if not trials:
        raise GputapError("the self-test found no GPU to record")
    if failed:
        ways = ", ".join(trial.way for trial in failed)
        raise GputapError(f"the self-test failed for: {ways}. Please send us this report")
    say("the self-test passed")
    return 0


def _print_checks(checks: Sequence[Check]) -> None:
    width = max(len(check.name) for check in checks)
    for check in checks:
        print(printable(f"{'yes' if check.ok else 'NO':4}{check.name:{width}}  {check.found}"))
        if check.remedy:
            print(f"{'':{width + 6}}to mend: {check.remedy}")
