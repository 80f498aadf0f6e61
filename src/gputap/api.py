"""The Python API. `gputap` exports these names."""

import os

from gputap.importers.inputs import open_inputs


class Trace:
    """The processes of one or more recordings. Each analysis is a method."""

    def __init__(self, *inputs: str | os.PathLike[str]) -> None:
        self._processes = open_inputs(inputs)
