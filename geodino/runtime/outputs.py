"""The rule for what an output may replace.

It may replace Geo-DINO's own output of the same format, and never an input. Anything else needs
`overwrite`. A file is recognised by its content, so the rule holds wherever the file is moved.
"""

import json
import mmap
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from geodino.errors import GeoDinoError
from geodino.runtime.atomic_write import write_atomically
from geodino.runtime.formats import FIGURE, FORMATS, NAME_KEY, Format, identify_format
from geodino.runtime.paths import is_zarr_store

_MARKER = re.compile(NAME_KEY.encode() + rb"=([\w ]+);version=")
_MARKER_SEARCH_BYTES = 2**16  # from each end of a file
_MAX_HEADER_BYTES = 2**14
_ZARR_FILE = re.compile(r"\.z(group|attrs|metadata|array)|[\d.]+")  # version 2
_LEGACY_PNG_DPI = 130
_LEGACY_GIF_FRAME_MILLISECONDS = 500


def check_output(
    path: str | Path,
    file_format: Format,
    *,
    inputs: Iterable[str | Path | None] = (),
    observation_paths: Sequence[str | Path] = (),
    overwrite: bool = False,
) -> None:
    """Raise GeoDinoError unless an output may be written to `path`. Call it before computing.

    Args:
        path: The output file or Zarr store.
        file_format: The format that will be written.
        inputs: The paths that the run reads; None is ignored. They are never replaced.
        observation_paths: The run's expanded observation files. They are never replaced either,
            except for an earlier output that a glob or directory matched, which is not read.
        overwrite: Also replace a file or Zarr store that is not an output of `file_format`.
    """
    path = Path(path).expanduser()
    is_own_output = identify_file(path) == file_format
    target, is_skipped_by_reader = path.resolve(), is_own_output and len(observation_paths) > 1
    for given in filter(None, [*inputs, *(() if is_skipped_by_reader else observation_paths)]):
        source = Path(given).expanduser().resolve()
        if (
            source.is_relative_to(target)
            or (target.is_relative_to(source) and is_zarr_store(source))
            or (target.exists() and source.exists() and target.samefile(source))
        ):
            raise GeoDinoError(f"Writing {path} would replace an input; choose another output.")
    if not path.exists():
        return
    if path.is_dir() and path.suffix.lower() == ".zarr":
        is_empty = not any(path.iterdir())
        is_replaceable = is_empty or is_zarr_store(path)
    else:
        is_empty, is_replaceable = path.stat().st_size == 0, path.is_file()
    if not is_replaceable:
        raise GeoDinoError(f"{path} is a directory or a special file; choose another output.")
    remedy = "choose another output, or replace it with --overwrite"
    if not (overwrite or is_own_output or is_empty):
        raise GeoDinoError(
            f"{path} exists, and is not a {file_format.name} file as Geo-DINO wrote it; {remedy}."
        )
    if not (overwrite or path.stat().st_mode & stat.S_IWUSR):
        raise GeoDinoError(f"{path} is read-only; {remedy}.")


@contextmanager
def write_output(
    path: str | Path,
    file_format: Format,
    *,
    inputs: Iterable[str | Path | None] = (),
    overwrite: bool = False,
) -> Iterator[Path]:
    """Apply `check_output`, then yield a temporary path that atomically becomes `path`.

    If `path` is a symbolic link, its target is replaced. The writer stores
    `file_format.attributes` or `file_format.marker`, so that the next run recognises the file.
    """
    check_output(path, file_format, inputs=inputs, overwrite=overwrite)
    with write_atomically(path, follow_symlinks=True) as staged:
        yield staged


def identify_file(path: Path) -> Format | None:
    """Return the format of a file or Zarr store that Geo-DINO wrote, else None."""
    try:
        if path.is_dir():
            return _identify_zarr_store(path)
        if not path.is_file():
            return None
        match path.suffix.lower():
            case ".nc":
                return identify_format(_read_netcdf_attributes(path))
            case ".safetensors":
                return identify_format(_read_safetensors_header(path))
            case ".csv":
                return _identify_csv(path)
            case _:
                return _identify_by_marker(path) or (FIGURE if _is_legacy_figure(path) else None)
    except (OSError, ValueError, LookupError, TypeError):  # unreadable, so not known to be ours
        return None


def _identify_zarr_store(path: Path) -> Format | None:
    """A store to which a file or a group was added is no longer Geo-DINO's."""
    file_format = identify_format(json.loads((path / ".zattrs").read_bytes()))
    is_unchanged = file_format and all(
        (entry / ".zarray").exists() if entry.is_dir() else _ZARR_FILE.fullmatch(entry.name)
        for entry in path.rglob("*")
    )
    return file_format if is_unchanged else None


def _read_netcdf_attributes(path: Path) -> Mapping[Any, Any]:
    from geodino.runtime.netcdf import open_netcdf

    with open_netcdf(path, decode_cf=False, create_default_indexes=False) as dataset:
        return dataset.attrs


def _read_safetensors_header(path: Path) -> Mapping[Any, Any]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return json.loads(file.metadata()["geodino"])
    except SafetensorError:
        return {}


def _identify_csv(path: Path) -> Format | None:
    with path.open(encoding="utf-8") as file:
        header = file.readline(_MAX_HEADER_BYTES).rstrip("\n")
    matches = (each for each in FORMATS if re.fullmatch(each.csv_header or "(?!)", header))
    return next(matches, None)


def _identify_by_marker(path: Path) -> Format | None:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        match = _MARKER.search(content[:_MARKER_SEARCH_BYTES] + content[-_MARKER_SEARCH_BYTES:])
    return identify_format({NAME_KEY: match[1].decode()}) if match else None


def _is_legacy_figure(path: Path) -> bool:
    """Release 0.1 stored no marker. Its figures have fixed settings, and their data's stem."""
    from PIL import Image

    with Image.open(path) as image:
        info = image.info
    has_settings = info.get("duration") == _LEGACY_GIF_FRAME_MILLISECONDS or (
        "Matplotlib" in info.get("Software", "") and round(info["dpi"][0]) == _LEGACY_PNG_DPI
    )
    stem = re.sub(r"_(map|truth)(_day\d+)?$", "", path.stem)
    data_paths = (path.with_name(stem + suffix) for suffix in (".nc", ".zarr"))
    return has_settings and any(map(identify_file, data_paths))
