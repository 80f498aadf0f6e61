import os
import shutil

from gputap.spool.folder import SPOOLS, find_spools


def test_a_spool_that_is_removed_during_the_search_is_passed_over(tmp_path, monkeypatch):
    gone, kept = (tmp_path / "job" / SPOOLS / name for name in ("1-a", "2-b"))
    for folder in (gone, kept, tmp_path / "other"):
        folder.mkdir(parents=True)
        (folder / "facts.json").touch()
    scandir = os.scandir

    def remove_first(path):
        if str(path) == str(gone):
            shutil.rmtree(gone, ignore_errors=True)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", remove_first)
    assert [spool.path for spool in find_spools(tmp_path)] == [kept]
