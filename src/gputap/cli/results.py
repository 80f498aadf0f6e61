"""What `run` and `attach` do with a recording: databases, other formats and a short summary."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gputap.capture.collect import facts
from gputap.capture.collect.finishing import finish_spools
from gputap.capture.options import DEFAULT_FOLDER
from gputap.cli.output import say
from gputap.spool.folder import Spool

if TYPE_CHECKING:
    from gputap.store.reader import ProcessTrace

_ROWS_SHOWN = 5
_PATHS_SHOWN = 4
# Past this, the user decides which analyses are worth their time.
_ORDINARY_BYTES = 256 << 20


class Output:
    def __init__(self, arguments: argparse.Namespace) -> None:
        # Only the part before the first placeholder is the same for every process.
        parts = Path(arguments.output_directory or DEFAULT_FOLDER).parts
        fixed = next((i for i, part in enumerate(parts) if facts.has_placeholder(part)), len(parts))
        self.folder = Path(*parts[:fixed])
        self.name = str(Path(*parts[fixed:], arguments.output_file or facts.DEFAULT_NAME))
        self._formats = [name for name in arguments.formats or () if name != "rocpd"]
        self._is_quiet, self._is_strict = arguments.quiet, arguments.strict

    def deliver(self, spools: Sequence[Spool]) -> int:
        """Returns the exit status."""
        from gputap.store.reader import read_database

        try:
            paths = finish_spools(spools)
        except KeyboardInterrupt:
            say(f"interrupted; `gputap recover {self.folder}` finishes the recording")
            raise
        processes = [process for path in paths for process in read_database(path)]
        if not self._is_quiet and sum(path.stat().st_size for path in paths) <= _ORDINARY_BYTES:
            _print_answers(processes)
        else:
            _print_losses(processes)
        for path in paths[:_PATHS_SHOWN]:
            say(f"wrote {_shown(path)}")
        if len(paths) > _PATHS_SHOWN:
            say(f"and {len(paths) - _PATHS_SHOWN} more databases in {self.folder}")
        if self._formats and paths:
            self._convert(processes, paths[0])
        lost = sorted({loss.name for process in processes for loss in process.losses})
        if self._is_strict and lost:
            say(f"--strict: the recording has losses: {', '.join(lost)}")
            return 1
        return 0

    def _convert(self, processes: "Sequence[ProcessTrace]", first: Path) -> None:
        from gputap.export.convert import convert
        from gputap.export.perfetto import Style

        prefix = first.with_name(first.name.removesuffix("_results.db"))
        converted = convert(processes, self._formats, prefix, Style())
        for path in converted.paths:
            hint = "; open it at https://ui.perfetto.dev" if path.suffix == ".pftrace" else ""
            say(f"wrote {_shown(path)}{hint}")
        for warning in converted.warnings:
            say(warning)


def _print_answers(processes: "Sequence[ProcessTrace]") -> None:
    from gputap.analysis.hotspots import hotspots
    from gputap.analysis.summary import summarize
    from gputap.analysis.why import why

    if any(not process.tables.is_empty("gputap_cpu_sample") for process in processes):
        hotspots(processes).show(sys.stderr, top=_ROWS_SHOWN, gpu=False)
        print(file=sys.stderr)
    summarize(processes).show(sys.stderr, top=_ROWS_SHOWN, command="run")
    print(file=sys.stderr)
    if (verdict := why(processes)).gpus:
        verdict.show(sys.stderr)
        print(file=sys.stderr)


def _print_losses(processes: "Sequence[ProcessTrace]") -> None:
    for process in processes:
        for loss in process.losses:
            say(f"process {process.info.pid} lost {loss.count:,} {loss.name} ({loss.detail})")


def _shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
