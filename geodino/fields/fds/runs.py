"""Slices that were saved as NetCDF, one file a run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.fields.fds.selection import check_value_count, choose_quantities, count_common_frames
from geodino.ingest.files import open_file, translate_read_errors


def open_runs(files: list[Path], quantities: Sequence[str] | None, frames: slice) -> xr.Dataset:
    """Return one run as it is, or several along `trajectory`, each with its own `frame_time`."""
    runs = [_open_run(file, quantities) for file in files]
    count = count_common_frames([run.sizes["time"] for run in runs])
    runs = [run.isel(time=slice(count)).isel(time=frames) for run in runs]
    check_value_count(sum(variable.size for run in runs for variable in run.data_vars.values()))
    runs = [_load_run(run, file) for run, file in zip(runs, files, strict=True)]
    if len(runs) == 1:
        return runs[0]
    for run, file in zip(runs, files, strict=True):
        if not _is_compatible(run, runs[0]):
            raise GeoDinoError(
                f"{file.name} and {files[0].name} differ in their quantities, grid or times; "
                "open them one by one."
            )
    return _stack_runs(runs).assign_coords(trajectory=[file.stem for file in files])


def _open_run(file: Path, quantities: Sequence[str] | None) -> xr.Dataset:
    run = open_file(file, {})
    run.close()  # it is opened again when its values are read
    fields = [
        str(name)
        for name, field in run.data_vars.items()
        if "time" in field.dims and {"x", "y", "z"} & set(field.dims)
    ]
    if not fields or "time" not in run.coords:
        raise GeoDinoError(
            f"{file.name} has no field on coordinates time and x, y or z; rename its dimensions."
        )
    run = run.drop_vars(set(fields) - set(choose_quantities(fields, quantities)))
    return run.transpose(..., "time", "z", "y", "x", missing_dims="ignore")


def _load_run(run: xr.Dataset, file: Path) -> xr.Dataset:
    with translate_read_errors(file.name), run:
        run = run.load().drop_encoding()
    run = run.assign_coords({dim: run.variables[dim] for dim in run.dims if dim in run.coords})
    unsorted = [axis for axis, index in run.indexes.items() if not index.is_monotonic_increasing]
    return run.sortby([axis for axis in unsorted if axis in ("time", "x", "y", "z")])


def _is_compatible(run: xr.Dataset, first: xr.Dataset) -> bool:
    def get_layout(run: xr.Dataset) -> dict:
        return {name: (field.sizes, field.attrs.get("units")) for name, field in run.items()}

    if get_layout(run) != get_layout(first) or "trajectory" in run.dims:
        return False
    times = first.time.values
    tolerance = np.median(np.diff(times)) / 2 if len(times) > 1 else np.inf
    same_grid = all(run[dim].equals(first[dim]) for dim in run.dims if dim != "time")
    return same_grid and bool((abs(run.time.values - times) <= tolerance).all())


def _stack_runs(runs: list[xr.Dataset]) -> xr.Dataset:
    stacked = xr.concat(
        runs,
        "trajectory",
        data_vars="all",
        coords="minimal",
        compat="override",
        join="override",
        combine_attrs="drop_conflicts",
    )
    times = np.stack([run.time.values for run in runs])
    # Attributes that differ, such as the heat release rate, become coordinates.
    settings = {
        name: ("trajectory", [run.attrs[name] for run in runs])
        for name in runs[0].attrs
        if name not in stacked.attrs and all(np.isscalar(run.attrs.get(name)) for run in runs)
    }
    return stacked.assign_coords(
        settings | {"frame_time": (("trajectory", "time"), times, runs[0].time.attrs)}
    )
