"""Output appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gputap.errors import TraceError


@contextmanager
def staged(folder: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yields an empty folder, whose entries move into `folder` when the block ends well."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(".partial", ".gputap-", folder))
    except OSError as error:
        raise TraceError(f"cannot write into {folder}: {error.strerror}") from error
    try:
        yield stage
        moves = [(entry, folder / entry.name) for entry in stage.iterdir()]
        kept = {path.resolve() for path in inputs}
        for _, target in moves:
            if target.resolve() in kept:
                raise TraceError(f"{target} is one of the inputs; name another output")
        for entry, target in moves:
            if entry.is_dir() and target.is_dir():
                shutil.copytree(entry, target, copy_function=shutil.move, dirs_exist_ok=True)
            else:
                entry.replace(target)
    except OSError as error:
        raise TraceError(f"cannot write into {folder}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(stage)
        for path in made:
            if not any(path.iterdir()):
                path.rmdir()
