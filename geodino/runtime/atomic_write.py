"""Atomic writes: a crash or a full disk leaves the previous file intact."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STAGING_SUFFIX = ".partial"  # of the hidden directory that a killed writer leaves behind


@contextmanager
def write_atomically(path: str | Path, *, follow_symlinks: bool = False) -> Iterator[Path]:
    """Yield a temporary path whose file or directory becomes `path` if the block succeeds.

    It replaces whatever is at `path`, and keeps its mode. For a path that the user chose, use
    `outputs.write_output`.

    Args:
        path: The destination. The temporary path has the same name, and so the same suffix.
        follow_symlinks: If `path` is a symbolic link, replace its target and not the link.
    """
    path = Path(path).expanduser()
    target = path.resolve() if follow_symlinks else path
    # On Windows, tempfile.mkdtemp sets an owner-only ACL, which the output would inherit.
    staging_directory = target.with_name(f".{secrets.token_hex(4)}{STAGING_SUFFIX}")
    staging_directory.mkdir(parents=True)
    try:
        if os.name == "posix":  # hides the new content until it has the destination's mode
            staging_directory.chmod(staging_directory.stat().st_mode & ~0o077)
        yield (staged := staging_directory / path.name)
        for written in staging_directory.rglob("*"):
            _flush_to_disk(written)
        _replace_path(staged, target)
        _flush_to_disk(target.parent)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _replace_path(staged: Path, target: Path) -> None:
    has_previous = target.exists() and not (target.is_symlink() or staged.is_symlink())
    if has_previous:
        shutil.copymode(target, staged)
    if not (has_previous and staged.is_dir() and target.is_dir()):
        staged.replace(target)
        return
    # A rename cannot replace a non-empty directory, so the previous one is moved away first.
    previous = target.rename(staged.with_name(f"{staged.name}.earlier"))
    try:
        staged.rename(target)
    except BaseException:
        previous.rename(target)
        raise


def _flush_to_disk(path: Path) -> None:
    if os.name == "posix" and not path.is_symlink():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
