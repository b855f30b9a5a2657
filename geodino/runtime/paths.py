"""The location of the bundled data, and the expansion of paths, globs and directories."""

import glob
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from geodino.errors import GeoDinoError

Paths = str | os.PathLike | Iterable[str | os.PathLike]

ASSETS = Path(__file__).parents[1] / "assets"


def is_zarr_store(path: Path) -> bool:
    """Whether `path` is the directory of a Zarr group, of version 2 or 3."""
    return (path / ".zgroup").is_file() or (path / "zarr.json").is_file()


def expand_paths(paths: Paths, suffixes: Collection[str] | None = None) -> list[Path]:
    """Expand paths, globs and directories. One that matches nothing is an error.

    Args:
        paths: One or several, each of which may start with `~`. An existing path is never a glob.
        suffixes: In lower case, as in {".nc"}. A directory is replaced by the Zarr stores and the
            files with these suffixes, in any case, at any depth, that are not hidden. With None,
            a directory is returned as it is.

    Returns:
        Distinct paths in the order given, with the matches of each sorted.
    """
    found: list[Path] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        names = [path] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        matches = sorted(map(Path, names))
        if suffixes is not None:
            matches = [file for match in matches for file in _list_files(match, suffixes, set())]
        if not matches:
            raise GeoDinoError(f"There is no input file at {given}; check the path.")
        found += matches
    if not found:
        raise GeoDinoError("No input file was given; name at least one.")
    return list({path.resolve(): path for path in found}.values())


def _list_files(path: Path, suffixes: Collection[str], visited: set[Path]) -> Iterator[Path]:
    if not path.is_dir() or is_zarr_store(path):
        yield path
    elif path.resolve() not in visited:  # symbolic links can form a cycle
        visited.add(path.resolve())
        for child in sorted(path.glob("[!.]*")):
            if child.is_dir() or child.suffix.lower() in suffixes:
                yield from _list_files(child, suffixes, visited)
