"""What `run` and `attach` print after a recording: a short summary, the losses and the files."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gputap.cli.output import say
from gputap.errors import LossError
from gputap.model import format_size

if TYPE_CHECKING:
    from gputap import Recording, Trace

_ROWS_SHOWN = 5
_PATHS_SHOWN = 4
# Past this, the user decides which analyses are worth their time.
_LARGEST_SUMMARIZED = 256 << 20


def print_recording(recording: "Recording", arguments: argparse.Namespace) -> None:
    try:
        recording.wait()
    except LossError:
        _print(recording, arguments)
        raise
    _print(recording, arguments)


def _print(recording: "Recording", arguments: argparse.Namespace) -> None:
    if not (paths := recording.databases):
        return
    size = sum(path.stat().st_size for path in paths)
    is_summarized = not arguments.quiet and size <= _LARGEST_SUMMARIZED
    try:
        if is_summarized:
            _print_answers(recording.open(), has_samples=bool(arguments.cpu_sampling))
    finally:
        if not is_summarized:
            for loss in recording.losses:
                say(f"lost {loss.count:,} {loss.name} ({loss.detail})")
        for path in paths[:_PATHS_SHOWN]:
            say(f"wrote {_shown(path)}")
        if len(paths) > _PATHS_SHOWN:
            say(f"and {len(paths) - _PATHS_SHOWN} more databases in {_common(paths)}")
    if not is_summarized and not arguments.quiet:
        trace = shlex.quote(str(_common(paths)))
        say(
            f"the recording is large ({format_size(size)}), so its summary is skipped;"
            f" run `gputap summary {trace}` and `gputap why {trace}`"
        )
    if formats := [name for name in arguments.formats or () if name != "rocpd"]:
        name = paths[0].name.removesuffix("_results.db")
        for path in recording.open().export(formats, paths[0].parent, name):
            hint = "; open it at https://ui.perfetto.dev" if path.suffix == ".pftrace" else ""
            say(f"wrote {_shown(path)}{hint}")


def _print_answers(trace: "Trace", has_samples: bool) -> None:
    if has_samples and ((hotspots := trace.hotspots()).cpu or hotspots.threads):
        hotspots.show(sys.stderr, top=_ROWS_SHOWN, gpu=False, caveats=False)
        print(file=sys.stderr)
    with ThreadPoolExecutor() as pool:
        summary = pool.submit(trace.summary)
        try:
            verdict = trace.why()
        finally:
            summary.result().show(sys.stderr, top=_ROWS_SHOWN, command="run")
    print(file=sys.stderr)
    if verdict.gpus:
        verdict.show(sys.stderr, caveats=False)
        print(file=sys.stderr)


def _common(paths: Sequence[Path]) -> Path:
    return _shown(Path(os.path.commonpath(paths)))


def _shown(path: Path) -> Path:
    # It may lie outside the working directory, or that may have been removed.
    with suppress(ValueError, FileNotFoundError):
        return path.relative_to(Path.cwd())
    return path
