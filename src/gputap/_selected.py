"""What a `Trace` stands on: its inputs, and the one way to run a function on their processes."""

import logging
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from gputap.analysis.runs import Origin, note_on_runs, origin_of
from gputap.errors import GputapWarning
from gputap.importers.inputs import open_inputs
from gputap.importers.sources import Name, find_sources
from gputap.store.catalog import Naming
from gputap.store.parallel import map_processes
from gputap.store.reader import ProcessTrace, input_files
from gputap.store.selection import Selection, select

Part = TypeVar("Part")

_LOCAL_SCHEDULER = "processes"
_log = logging.getLogger("gputap")


@dataclass
class SelectedInputs:
    """Without a scheduler they are opened at once. With one, only where they are needed."""

    inputs: Sequence[Name]
    scheduler: str | None
    selections: Sequence[Selection] = ()
    naming: Naming = field(default_factory=Naming)
    damaged: Sequence[str] = ()
    """Why the last `map` left out each input that it did."""
    _opened: list[ProcessTrace] | None = None
    _has_warned: bool = False

    def __post_init__(self) -> None:
        if not self.scheduler:
            self._open()

    def select(self, selection: Selection) -> Self:
        opened = self._opened and select(self._opened, selection)
        return replace(self, selections=[*self.selections, selection], _opened=opened)

    def rename(self, naming: Naming) -> Self:
        opened = self._opened and [_named(process, naming) for process in self._opened]
        return replace(self, naming=naming, _opened=opened)

    def files(self) -> list[Path]:
        if self._opened is not None:
            return list(dict.fromkeys(input_files(self._opened)))
        sources = find_sources(self.inputs, on_error=lambda _: None)
        return [path for source in sources for path in source.paths]

    def processes(self) -> list[ProcessTrace]:
        """All of them here, whatever the scheduler."""
        opened = self._open()
        self._warn_of_runs(map(origin_of, opened))
        return opened

    def map(
        self, function: Callable[[ProcessTrace], Part], in_threads: bool, sums_runs: bool = True
    ) -> list[Part]:
        if not self.scheduler:
            processes = self.processes() if sums_runs else self._open()
            _log.info("analysing %d processes", len(processes))
            return map_processes(function, processes) if in_threads else [*map(function, processes)]
        from gputap.importers.mapping import map_inputs

        _log.info("analysing on the scheduler %s", self.scheduler)
        address = None if self.scheduler == _LOCAL_SCHEDULER else self.scheduler
        task = partial(_apply, function, self.naming)
        mapped = map_inputs(task, self.inputs, self.selections, address)
        self.damaged = mapped.damaged
        for text in self.damaged:
            warnings.warn(f"left out: {text}", GputapWarning, stacklevel=4)
        if sums_runs:
            self._warn_of_runs(origin for origin, _ in mapped.results)
        return [part for _, part in mapped.results]

    def _open(self) -> list[ProcessTrace]:
        if self._opened is None:
            opened = [_named(process, self.naming) for process in open_inputs(self.inputs)]
            if _log.isEnabledFor(logging.INFO):
                for process in opened:
                    _log_opened(process)
            for selection in self.selections:
                opened = select(opened, selection)
            self._opened = opened
        return self._opened

    def _warn_of_runs(self, origins: Iterable[Origin]) -> None:
        if not self._has_warned and (note := note_on_runs(origins)):
            self._has_warned = True
            warnings.warn(note.text, GputapWarning, stacklevel=5)


def _apply(
    function: Callable[[ProcessTrace], Part], naming: Naming, process: ProcessTrace
) -> tuple[Origin, Part]:
    return origin_of(process), function(_named(process, naming))


def _named(process: ProcessTrace, naming: Naming) -> ProcessTrace:
    return process if process.naming == naming else ProcessTrace(process.tables, naming)


def _log_opened(process: ProcessTrace) -> None:
    path, producer = input_files([process])[0], process.metadata.get("producer", "another tool")
    _log.info("opened %s: pid %d, written by %s", path, process.info.pid, producer)
    for loss in process.losses:
        _log.info("loss %s, %d: %s", loss.name, loss.count, loss.detail)
    for note in process.notes:
        _log.info("note %s: %s", note.topic, note.text)
