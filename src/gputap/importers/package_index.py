"""The index.yaml with which `rocpd package` lists databases."""

import glob
from pathlib import Path

import yaml

from gputap.errors import TraceError
from gputap.importers import limits
from gputap.importers.files import UnreadableError, open_bytes
from gputap.model import format_size


def listed_databases(index: Path) -> list[Path]:
    """A folder that has moved since it was indexed still has its files beside the index."""
    stated, patterns = _read(index)
    databases = []
    for pattern in patterns:
        places = [(index.parent / stated, pattern), (index.parent, pattern)]
        places.append((index.parent, Path(pattern).name))
        found = next(filter(None, (_matches(*place) for place in places)), None)
        if not found:
            raise TraceError(f"{index} lists {pattern!r}, which is not there")
        databases += found
    return databases


def _matches(folder: Path, pattern: str) -> list[Path]:
    names = glob.glob(glob.escape(pattern), root_dir=folder)  # noqa: PTH207
    names = names or glob.glob(pattern, root_dir=folder)  # noqa: PTH207
    return sorted(folder / name for name in names)


def _read(index: Path) -> tuple[str, list[str]]:
    with open_bytes(index) as file:
        text = file.read(limits.MAX_INDEX_BYTES + 1)
        if len(text) > limits.MAX_INDEX_BYTES:
            raise UnreadableError(f"it is over the limit of {format_size(limits.MAX_INDEX_BYTES)}")
        try:
            package = yaml.load(text, yaml.BaseLoader)["rocprofiler-sdk"]["rocpd"]
            folder, files = package.get("path") or ".", package["files"]
        except (yaml.YAMLError, RecursionError) as error:
            cause = " ".join(str(error).split())
            raise UnreadableError(f"its YAML is damaged: {cause}") from error
        except (KeyError, TypeError, AttributeError):
            folder, files = ".", None
        patterns = files if isinstance(files, list) else [files]
        if not patterns or not all(_is_path(name) for name in (folder, *patterns)):
            raise UnreadableError("it lists no paths under rocprofiler-sdk: rocpd: files:")
    return folder, patterns


def _is_path(name: object) -> bool:
    return isinstance(name, str) and bool(name) and "\0" not in name
