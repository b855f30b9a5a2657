"""Inputs of any size, made from the bundled map."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import geodino

Bbox = tuple[float, float, float, float]


def build_maps(bbox: Bbox, step: float, day_count: int = 1) -> xr.Dataset:
    """Return the sample on cells of `step` degrees, shifted 0.04° westward each day."""
    sample = geodino.open_sample().load().drop_encoding()
    west, east, south, north = bbox
    axes = {"latitude": (south, north), "longitude": (west, east)}
    axes = {name: np.arange(low + step / 2, high, step) for name, (low, high) in axes.items()}

    def shift_map(day: int) -> xr.Dataset:
        moved = sample.assign_coords(longitude=sample.longitude - 0.04 * day)
        found = moved.interp(axes).fillna(moved.reindex(axes, method="nearest")).astype("f4")
        return found.assign_coords(time=found.time + np.timedelta64(day, "D"))

    return xr.concat(map(shift_map, range(day_count)), "time").drop_attrs(deep=False)


def write_daily_files(series: xr.Dataset, directory: Path) -> Path:
    directory.mkdir(parents=True)
    packed = {name: {"zlib": True, "complevel": 1} for name in series}
    for index, day in enumerate(series.indexes["time"]):
        series.isel(time=[index]).to_netcdf(directory / f"{day:%F}.nc", encoding=packed)
    return directory


def write_points(count: int, path: Path) -> Path:
    """Write the sample's velocities at random positions in the Kuroshio, over two weeks."""
    rng = np.random.default_rng(0)
    sample = geodino.open_sample()[["ugos", "vgos"]].isel(time=0).load().drop_encoding()
    positions = {
        "latitude": xr.DataArray(rng.uniform(20, 45, 2 * count), dims="obs"),
        "longitude": xr.DataArray(rng.uniform(120, 170, 2 * count), dims="obs"),
    }
    found = sample.interp(positions).dropna("obs").isel(obs=slice(count))
    times = sample.time.values - pd.to_timedelta(rng.integers(0, 13 * 86_400, count), "s")
    found = found.assign_coords(time=("obs", times)).rename(ugos="uo", vgos="vo").drop_attrs()
    if path.suffix == ".csv":
        columns = {"uo": "uo (m/s)", "vo": "vo (m/s)"}
        found.to_dataframe().rename(columns=columns).to_csv(path, index=False, float_format="%.4f")
    else:
        found.to_netcdf(path)
    return path
