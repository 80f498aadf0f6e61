"""The text of source lines, read on the recording machine."""

from pathlib import Path

from gputap.model import decode_text
from gputap.symbols.gpu.places import SourceLine

_LARGEST_FILE = 64 << 20
_LONGEST_LINE = 400


class SourceFiles:
    def __init__(self) -> None:
        self._files: dict[str, tuple[int, list[bytes]]] = {}
        self.changed: set[str] = set()
        """Files that are not as they were when compiled. Their text would mislead."""

    def text(self, source: SourceLine) -> str | None:
        if source.file not in self._files:
            content = _read(Path(source.file))
            self._files[source.file] = len(content), content.splitlines()
        size, lines = self._files[source.file]
        if size and source.file_size not in (0, size):
            self.changed.add(source.file)
        elif 0 < source.line <= len(lines):
            return decode_text(lines[source.line - 1].strip()[:_LONGEST_LINE])
        return None


def _read(path: Path) -> bytes:
    try:
        if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
            return path.read_bytes()
    except OSError:
        pass
    return b""
