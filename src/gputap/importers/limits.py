"""Bounds on inputs, far above what real traces need. docs/inputs.md states them."""

from pathlib import Path

from gputap.errors import TraceError

MAX_NESTING = 100
MAX_ITEM_BYTES = 64 << 20
"""Of one JSON event or value, or one CSV row."""

MAX_EXPANSION = 500
"""Real traces shrink 10 to 30 times under gzip; a run of one byte shrinks 1,000 times."""
EXPANSION_CHECKED_FROM_BYTES = 128 << 20

MAX_TITLE_LINES = 50
"""Above the header of a CSV file."""
MAX_INDEX_BYTES = 4 << 20
MAX_PROTOBUF_BYTES = 2 << 30
MAX_PROCESSES = 512
"""In one imported file. Each holds a descriptor during the import."""


def check_processes(count: int, path: Path) -> None:
    if count > MAX_PROCESSES:
        raise TraceError(f"{path} holds more processes than the limit of {MAX_PROCESSES}")
