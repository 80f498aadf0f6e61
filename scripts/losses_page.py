"""Prints docs/losses.md."""

from gputap.losses import COMMAND_INPUTS, KINDS, LossKind

INTRODUCTION = """\
<!-- Made by scripts/write-losses-page. Edit src/gputap/losses.py, not this page. -->
# Losses

gputap counts whatever it dropped, truncated or could not see, and stores the count by name in the
table `gputap_loss`, with a detail that gives the cause. `--strict` makes any loss an exit status
of 1. The counts are those of the whole recording, whatever time window is selected.

A loss that **hides GPU work** makes the GPU look more idle than it was. The unit "times" says how
often something happened; how much was lost is then unknown. A name that is not listed comes from
another version of gputap, and is assumed to change every answer. The report and the exports show
all data, so any loss can change them.

| Name | Meaning | Unit | Hides GPU work | Changed answers | Fix |
|---|---|---|---|---|---|"""


def row(kind: LossKind) -> str:
    commands = [f"`{command}`" for command in COMMAND_INPUTS if kind.changes(command)]
    if len(commands) == len(COMMAND_INPUTS):
        commands = ["all"]
    cells = [
        f"`{kind.name}`",
        kind.meaning,
        kind.unit,
        "yes" if kind.hides_gpu_work else "no",
        ", ".join(commands) or "none",
        kind.fix,
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print(INTRODUCTION)
    for kind in KINDS.values():
        print(row(kind))
