"""Show what works on this machine, and how to fix the rest."""

import argparse

import gputap
from gputap.cli.output import add_json_option, print_result, say
from gputap.errors import GputapError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--self-test",
        action="store_true",
        help="also record a tiny kernel by each method, and check the recordings",
    )
    parser.add_argument(
        "--pc-sampling", action="store_true", help="let the self-test try PC sampling too"
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    diagnosis = gputap.doctor(self_test=arguments.self_test, pc_sampling=arguments.pc_sampling)
    print_result(diagnosis, arguments)
    if diagnosis.self_test is None:
        return 0
    if not diagnosis.self_test:
        raise GputapError("the self-test found no GPU to record")
    if failed := [trial.way for trial in diagnosis.self_test if not trial.passed]:
        ways = ", ".join(failed)
        raise GputapError(f"the self-test failed for: {ways}. Please send us this report")
    say("the self-test passed")
    return 0
