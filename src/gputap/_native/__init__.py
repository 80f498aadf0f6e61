"""Finds and loads the native libraries. Each has one typed module here."""

import ctypes
import functools
import json
from pathlib import Path

from gputap.errors import GputapError

FOLDER = Path(__file__).resolve().with_name("lib")


def built_file(name: str) -> Path:
    path = FOLDER / name
    if not path.exists():
        raise GputapError(f"this build of gputap lacks {name}; `gputap doctor` says why")
    return path


def library_path(name: str) -> Path:
    return built_file(f"libgputap_{name}.so")


@functools.cache
def load(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(library_path(name)), use_errno=True)


@functools.cache
def version() -> str:
    """Of this build. Agents and spools work only with their own."""
    return str(json.loads(built_file("build.json").read_bytes())["version"])
