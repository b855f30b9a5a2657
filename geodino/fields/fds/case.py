"""`open_fds`, which selects the reader for a path or URL."""

import os
from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from geodino.errors import GeoDinoError
from geodino.fields.fds.devices import read_devices
from geodino.fields.fds.fetch import resolve_case
from geodino.fields.fds.index import read_index, resolve_member_path
from geodino.fields.fds.join import join_meshes
from geodino.fields.fds.planes import choose_plane
from geodino.fields.fds.prometheus import open_prometheus
from geodino.fields.fds.runs import open_runs
from geodino.fields.fds.selection import choose_quantities
from geodino.runtime.formats import FDS_CASE, VERSION_KEY

_SUFFIXES = (".smv", ".nc", "_fds.npy")  # in order of preference


def open_fds(
    case: str | os.PathLike,
    plane: str | None = None,
    *,
    quantities: Sequence[str] | None = None,
    frames: slice = slice(None),
    sha256: str | None = None,
    within: str = "",
) -> xr.Dataset:
    """Open the slices and devices of a fire simulation.

    Args:
        case: A `.smv`, NetCDF or Prometheus `.npy` file, a directory or zip archive of them, or
            the URL of a file.
        plane: Selects one of several planes, such as "y=2" or "volume".
        quantities: The fields to read. By default, all.
        frames: The frames to read, by index.
        sha256: The checksum of the file. A URL needs one.
        within: A path inside the directory or archive.

    Returns:
        Fields on (time, z, y, x) without the flat axes, in seconds and metres; several runs also
        have `trajectory`. Devices are `device_value` on (device_time, device).
    """
    files = _find_case_files(resolve_member_path(resolve_case(os.fspath(case), sha256), within))
    kind = files[0].suffix.lower()
    if kind == ".smv":
        dataset = _open_native(files[0], plane, quantities, frames)
    elif plane is not None:
        raise GeoDinoError(f"{files[0].name} has no planes to choose from; leave out `plane`.")
    elif kind == ".nc":
        dataset = open_runs(files, quantities, frames)
    else:
        dataset = open_prometheus(files, quantities, frames)
    dataset.attrs = {"periodic": 0} | (
        dataset.attrs if VERSION_KEY in dataset.attrs else FDS_CASE.attributes | dataset.attrs
    )
    dataset.encoding["input_paths"] = files + dataset.encoding.get("input_paths", [])
    return dataset


def _find_case_files(path: Path) -> list[Path]:
    if not path.exists():
        raise GeoDinoError(f"There is no FDS case at {path}; check the path.")
    if not path.is_dir():
        if path.suffix.lower() not in (".smv", ".nc", ".npy"):
            raise GeoDinoError(
                f"{path.name} is not an FDS case; give its .smv file, or a .nc, .npy or .zip file."
            )
        return [path]
    # Archives made on a Mac contain hidden "._" files and a __MACOSX directory.
    names = sorted(
        entry.name for entry in os.scandir(path) if not entry.name.startswith((".", "__"))
    )
    for suffix in _SUFFIXES:
        files = [path / name for name in names if name.lower().endswith(suffix)]
        if len(files) > 1 and suffix == ".smv":
            raise _make_ambiguity_error(files)
        if files:
            return files
    directories = [path / name for name in names if (path / name).is_dir()]
    if len(directories) > 1:
        raise _make_ambiguity_error(directories)
    if not directories:
        raise GeoDinoError(f"{path} has no {' or '.join(_SUFFIXES)} file; give a case's directory.")
    return _find_case_files(directories[0])


def _make_ambiguity_error(paths: list[Path]) -> GeoDinoError:
    names = ", ".join(path.name for path in paths)
    return GeoDinoError(f"{paths[0].parent} holds {names}; give one's path, or use `within`.")


def _open_native(
    path: Path, plane: str | None, quantities: Sequence[str] | None, frames: slice
) -> xr.Dataset:
    index = read_index(path)
    variables = read_devices(index.device_files, index.devices)
    attrs = {"source": f"NIST Fire Dynamics Simulator {index.version}", "title": index.title}
    if index.mesh_slices or plane is not None or not variables:
        chosen = choose_plane(index.mesh_slices, plane, path.name)
        names = choose_quantities(
            [mesh_slice.name for mesh_slice in chosen.mesh_slices], quantities
        )
        mesh_slices = [mesh_slice for mesh_slice in chosen.mesh_slices if mesh_slice.name in names]
        variables = join_meshes(mesh_slices, chosen.position, frames) | variables
        attrs["plane"] = chosen.label
    coordinates = [name for name in variables if _is_coordinate(name)]
    dataset = xr.Dataset(variables, attrs=attrs).set_coords(coordinates)
    dataset.encoding["input_paths"] = index.device_files
    return dataset


def _is_coordinate(name: str) -> bool:
    return name in ("time", "x", "y", "z") or (name.startswith("device") and name != "device_value")
