"""Forecast files: their default name, writing and opening."""

from pathlib import Path

import pandas as pd
import xarray as xr

from geodino.geo.regions import Box
from geodino.ocean.inference.cf import add_grid_mapping
from geodino.runtime.datasets import open_dataset, write_dataset
from geodino.runtime.formats import FIELD_FORECAST, FORECAST, HINDCAST, identify_format
from geodino.runtime.outputs import check_output


def format_box_label(box: Box | None) -> str:
    """Return a region's name, `input`, or a bbox as in `box_92W_86W_24N_29N`, for a file name."""
    if box is None or box.name != "box":
        return box.name if box else "input"
    edges = zip((box.west, box.east, box.south, box.north), ("EW", "EW", "NS", "NS"), strict=True)
    return "_".join(["box", *(f"{abs(edge):.10g}{signs[edge < 0]}" for edge, signs in edges)])


def build_default_path(box: Box | None, start: pd.Timestamp, is_sample: bool) -> Path:
    """Return `geodino_<region>_<start>.nc`, with `_sample` added for the bundled observations."""
    return Path(f"geodino_{format_box_label(box)}_{start:%Y-%m-%d}{'_sample' * is_sample}.nc")


def write_forecast(forecast: xr.Dataset, path: str | Path, *, overwrite: bool = False) -> None:
    """Write a forecast atomically: the file appears whole, or not at all.

    Args:
        forecast: From `Dataset.geodino.forecast`, `.hindcast` or `open_forecast`, or a selection.
        path: Ends in .nc for NetCDF or .zarr for Zarr. An earlier forecast there is replaced.
        overwrite: Also replace a file that is not a Geo-DINO forecast. A file from which the
            forecast's observations were read is never replaced.
    """
    declared = identify_format(forecast.attrs)
    file_format = declared if declared and declared in (FIELD_FORECAST, HINDCAST) else FORECAST
    input_paths = forecast.encoding.get("input_paths", ())
    check_output(path, file_format, observation_paths=input_paths, overwrite=overwrite)
    write_dataset(forecast, path, file_format, overwrite=overwrite)


def open_forecast(path: str | Path) -> xr.Dataset:
    """Open a forecast lazily.

    Args:
        path: A NetCDF file or Zarr store from `geodino forecast` or `write_forecast`.

    Returns:
        The forecast as it was written, with `forecast_period` as lead times.
    """
    stored = open_dataset(path)
    if (declared := identify_format(stored.attrs)) and declared in (FIELD_FORECAST, HINDCAST):
        declared.check_version(stored.attrs, path)
        return stored
    FORECAST.check_version(stored.attrs, path)
    if "crs" in stored.variables:
        return stored
    forecast = add_grid_mapping(stored)  # release 0.1 stored none
    forecast.set_close(stored.close)
    return forecast
