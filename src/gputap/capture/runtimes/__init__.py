"""One module per GPU runtime, named as its back end is (native/wire/backend.h)."""

import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Protocol, cast

from gputap import _native
from gputap.capture.options import RecordOptions
from gputap.model import Check


class Runtime(Protocol):
    def launch_environment(
        self, environment: Mapping[str, str], options: RecordOptions, standby: bool
    ) -> dict[str, str]:
        """Variables to set for `run`, so that the back end starts with the runtime."""

    def agent_options(self, options: RecordOptions) -> dict[str, str]:
        """More answers for `Host::option`, such as where our own copy of a vendor library is."""

    def is_loaded(self, mapped_files: Sequence[str]) -> bool:
        """Whether a process with these files mapped is ready for the back end."""

    def checks(self) -> list[Check]:
        """For `gputap doctor`."""


def built_runtimes() -> dict[str, Runtime]:
    return {
        module.name: cast(Runtime, importlib.import_module(f"{__name__}.{module.name}"))
        for module in pkgutil.iter_modules(__path__)
        if (_native.FOLDER / f"libgputap_{module.name}.so").exists()
    }
