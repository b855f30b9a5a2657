import os
import stat
from pathlib import Path

import pytest

from geodino.runtime.atomic_write import write_atomically


def write_directory(path, name):
    with write_atomically(path) as staged:
        staged.mkdir()
        (staged / name).write_text(name)


def test_file_appears_only_when_complete(tmp_path):
    path = tmp_path / "new" / "out.txt"
    with write_atomically(path) as staged:
        staged.write_text("whole")
        assert not list(path.parent.glob("*.txt"))
    assert path.read_text() == "whole"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_failure_keeps_previous_file_and_removes_staging(tmp_path, error):
    path = tmp_path / "out.txt"
    path.write_text("earlier")
    with pytest.raises(error), write_atomically(path) as staged:
        staged.write_text("half")
        raise error
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_directory_replaces_previous_one(tmp_path):
    for name in ("first", "second"):
        write_directory(tmp_path / "out.zarr", name)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out.zarr", "second"]


def test_interrupted_swap_restores_previous_directory(tmp_path, monkeypatch):
    write_directory(tmp_path / "out.zarr", "first")
    rename = Path.rename

    def interrupt_rename(self, target):
        if (self / "second").exists():
            raise KeyboardInterrupt
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", interrupt_rename)
    with pytest.raises(KeyboardInterrupt):
        write_directory(tmp_path / "out.zarr", "second")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["first", "out.zarr"]


def test_file_never_replaces_directory(tmp_path):
    write_directory(tmp_path / "out", "kept")
    with pytest.raises(OSError), write_atomically(tmp_path / "out") as staged:
        staged.write_text("file")
    assert (tmp_path / "out" / "kept").exists()


def test_new_outputs_follow_umask(tmp_path):
    umask = os.umask(0o022)
    try:
        write_directory(tmp_path / "out", "file")
    finally:
        os.umask(umask)
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o755
    assert stat.S_IMODE((tmp_path / "out" / "file").stat().st_mode) == 0o644
