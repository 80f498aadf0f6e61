"""Show what works on this machine, and how to mend the rest."""

import argparse

from gputap.cli.output import add_json_option, print_json, printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from gputap.capture.doctor import diagnose

    diagnosis = diagnose()
    if arguments.json:
        print_json(diagnosis)
        return 0
    print(f"gputap {diagnosis.version} on {diagnosis.system}\n")
    width = max(len(check.name) for check in diagnosis.checks)
    for check in diagnosis.checks:
        print(printable(f"{'yes' if check.ok else 'NO':4}{check.name:{width}}  {check.found}"))
        if check.remedy:
            print(f"{'':{width + 6}}to mend: {check.remedy}")
    return 0
