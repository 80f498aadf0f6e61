"""Where imported databases go: a temporary folder that is removed when no longer needed."""

import fcntl
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PosixPath
from typing import ClassVar

from gputap.importers.builder import ProcessBuilder
from gputap.model import Loss
from gputap.store.writer import create_database

_PREFIX = "gputap-import-"


class Scratch:
    """The folder is locked while it is in use, so a later run can clear up after a killed one."""

    _in_use: ClassVar["weakref.WeakValueDictionary[int, Scratch]"] = weakref.WeakValueDictionary()

    def __init__(self) -> None:
        _remove_abandoned()
        self._path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._numbers = itertools.count()
        lock = os.open(self._path, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_SH)
        weakref.finalize(self, _remove, self._path, lock, os.getpid())

    @classmethod
    def shared(cls) -> "Scratch":
        """One for all that this process has open, since each holds a descriptor."""
        return cls._in_use.get(os.getpid()) or cls._in_use.setdefault(os.getpid(), cls())

    def new_database(self) -> Path:
        """A path whose file and folder stay for as long as anything holds this very object."""
        path = _KeepingPath(self._path, f"{next(self._numbers)}_results.db")
        path.keeper = _Keeper(self)
        weakref.finalize(path.keeper, _unlink, Path(path), os.getpid())
        return path


class Output:
    """Takes the processes of one source."""

    def __init__(self, source: Path, scratch: Scratch) -> None:
        self.databases: list[Path] = []
        self.losses: list[Loss] = []
        """Of the processes that were left out because none of their rows could be used."""
        self.source = source
        self._scratch = scratch

    @contextmanager
    def process(self, producer: str) -> Iterator[ProcessBuilder]:
        path = self._scratch.new_database()
        self.databases.append(path)
        try:
            with create_database(path, is_temporary=True) as writer:
                writer.metadata.update(producer=producer, source=self.source.name)
                builder = ProcessBuilder(writer)
                yield builder
                builder.finish()
        except BaseException:
            self.databases.remove(path)
            raise
        if builder.is_empty:
            self.databases.remove(path)
            self.losses += writer.losses.values()


@dataclass(eq=False)
class _Keeper:
    scratch: Scratch


class _KeepingPath(PosixPath):
    keeper: _Keeper


def _unlink(database: Path, owner: int) -> None:
    if os.getpid() == owner:
        database.unlink(missing_ok=True)


def _remove(folder: Path, lock: int, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                # An empty folder may be so new that its owner has yet to lock it.
                if os.fstat(lock).st_uid == os.getuid() and any(folder.iterdir()):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            finally:
                os.close(lock)
