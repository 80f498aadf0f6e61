"""Shows `doctor`'s checks, with a fix for each that failed."""

from collections.abc import Sequence

from gputap.capture.doctor.results import Diagnosis
from gputap.model import Check
from gputap.render.page import Page


def render(diagnosis: Diagnosis, page: Page) -> None:
    page.paragraph(f"gputap {diagnosis.version} on {diagnosis.system}")
    page.blank()
    _checks(diagnosis.checks, page)
    for trial in diagnosis.self_test or ():
        page.heading(f"{trial.runtime}: {trial.way}")
        _checks(trial.checks, page)
        for note in trial.notes:
            page.paragraph(note, "    Note: ")


def _checks(checks: Sequence[Check], page: Page) -> None:
    width = max(len(check.name) for check in checks)
    for check in checks:
        prefix = f"{'yes' if check.ok else 'NO':4}{check.name:{width}}  "
        page.paragraph(check.found, prefix)
        if check.remedy:
            page.paragraph(check.remedy, " " * len(prefix) + "fix: ")
