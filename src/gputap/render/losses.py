"""Shows the losses and notes that change an answer, and one line for the rest."""

from collections.abc import Mapping, Sequence

from gputap.losses import Unit, describe, shares
from gputap.model import Note
from gputap.render.page import Page
from gputap.render.text import count_of

_NEGLIGIBLE_SHARE = 0.01
_EVERY_ANSWER = {"limit", "exec", "attach"}
_TOPICS = {
    "critical-path": {"throttling"},
    "diff": {"throttling"},
    "hotspots": {"cpu_sampling", "pc_sampling"},
    "ranks": {"throttling"},
    "steps": {"throttling"},
    "summary": {"throttling", "import"},
    "why": {"throttling"},
}
"""The topics of the notes that change each command's answer."""


def show_losses(
    page: Page,
    command: str,
    losses: Mapping[str, int],
    notes: Sequence[Note] = (),
    *,
    recorded: Mapping[Unit, int] | None = None,
    details: Mapping[str, str] | None = None,
) -> None:
    """`recorded` counts what the trace does hold, so that a loss can be given as a share."""
    share = shares(losses, recorded or {})
    relevant = [
        name
        for name in losses
        if describe(name).changes(command) and share.get(name, 1) >= _NEGLIGIBLE_SHARE
    ]
    topics = _EVERY_ANSWER | _TOPICS.get(command, set())
    noted = [note for note in notes if note.topic in topics]
    page.blank()
    for name in relevant:
        page.paragraph(describe(name).sentence(losses[name], share.get(name)), "Lost: ")
    for note in noted:
        page.paragraph(note.text, "Note: ")
    rest = (len(losses) - len(relevant), "loss", "losses"), (len(notes) - len(noted), "note", "")
    if counts := [count_of(*kind) for kind in rest if kind[0]]:
        page.paragraph(f"Minor here: {' and '.join(counts)}; see `gputap summary --losses`.")
