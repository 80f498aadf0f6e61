"""The Python API. `gputap` exports these names."""

import os
from typing import TYPE_CHECKING

from gputap.importers.inputs import open_inputs

if TYPE_CHECKING:
    from gputap.analysis.summary import Summary


class Trace:
    """The processes of one or more recordings. Each analysis is a method."""

    def __init__(self, *inputs: str | os.PathLike[str]) -> None:
        self._processes = open_inputs(inputs)

    def summary(self) -> "Summary":
        """Statistics of kernels, calls, copies and marker ranges by name, with the losses."""
        from gputap.analysis.summary import summarize

        return summarize(self._processes)
