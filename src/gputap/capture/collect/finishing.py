"""Turns a recording's spools into databases."""

import errno
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from gputap import _native
from gputap.errors import GputapError, RecordingError
from gputap.progress import progress
from gputap.spool.folder import Spool, explained, find_spools

logger = logging.getLogger(__name__)


def finish_spools(spools: Sequence[Spool]) -> list[Path]:
    """Finishes all that it can. A spool that fails stays for `recover`."""
    from gputap.ingest.finish import finish_spool, ingest_size
    from gputap.store.parallel import map_processes

    failures: list[str] = []

    def finish(spool: Spool) -> Path | None:
        if not spool.path.exists():
            failures.append(f"the recording is lost: {spool.path} was removed while it was written")
            return None
        if (lock := spool.lock()) is None:
            return None
        try:
            return finish_spool(spool, task)
        except (GputapError, OSError, ImportError, MemoryError) as error:
            logger.info("cannot ingest %s", spool.path, exc_info=error)
            cause = str(error) or "out of memory"
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                cause = f"cannot write the database: {error.strerror}"
            failures.append(f"{cause}. `gputap recover {spool.output_folder}` tries again")
            return None
        finally:
            os.close(lock)

    # The program itself gets the plain name where several processes want one.
    first = [spool for spool in spools if _is_root(spool)]
    others = [spool for spool in spools if spool not in first]
    with progress("writing the database", sum(map(ingest_size, spools))) as task:
        paths = [*map(finish, first), *map_processes(finish, others)]
    if failures:
        raise RecordingError(failures[0])
    return [path for path in paths if path]


def _is_root(spool: Spool) -> bool:
    # A damaged spool is reported when its turn comes, and must not cost the others theirs.
    with suppress(RecordingError, OSError), explained(spool):
        return spool.facts().is_wanted_if_empty
    return False


def recover(folder: Path, say: Callable[[str], None]) -> list[Path]:
    """Finishes the spools that a killed collector left in or under `folder`."""
    if not folder.is_dir():
        raise RecordingError(f"{folder} is not a folder")
    spools = []
    for spool in find_spools(folder):
        if (lock := spool.lock()) is None:
            say(f"{spool.path} is still being recorded, and is left alone")
        else:
            _count_if_cut_off(spool)
            os.close(lock)
            spools.append(spool)
    if not spools:
        raise RecordingError(f"found no unfinished recording in {folder}")
    return finish_spools(spools)


def _count_if_cut_off(spool: Spool) -> None:
    # A damaged spool is reported when it is ingested.
    with suppress(RecordingError, OSError), explained(spool):
        facts, state = spool.facts(), spool.state()
        is_wanted = facts.is_wanted_if_empty or spool.has_data()
        if is_wanted and not state.is_complete and facts.version == _native.version():
            state.losses.append(["recording_stopped_early", 1, "the collector was killed"])
            state.is_complete = True
            spool.save(state)
