"""The coordinates and attributes that make daily maps a CF forecast."""

import numpy as np
import pandas as pd
import xarray as xr

import geodino
from geodino.geo.variables import ATTRIBUTES
from geodino.runtime.formats import FORECAST

_NO_LEAP_SECONDS = {"units_metadata": "leap_seconds: none"}
_COORDINATE_ATTRIBUTES: dict[str, dict] = {
    "time": {"standard_name": "time", "long_name": "valid time", "axis": "T", **_NO_LEAP_SECONDS},
    "latitude": {"standard_name": "latitude", "units": "degrees_north", "axis": "Y"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east", "axis": "X"},
    "forecast_reference_time": {
        "standard_name": "forecast_reference_time",
        "long_name": "start",
        **_NO_LEAP_SECONDS,
    },
    "forecast_period": {"standard_name": "forecast_period", "long_name": "lead time"},
    "member": {"standard_name": "realization", "long_name": "ensemble member", "units": "1"},
    "sea": {"standard_name": "sea_binary_mask", "long_name": "whether a cell is sea", "units": "1"},
    "crs": {
        "long_name": "coordinate reference system",
        "grid_mapping_name": "latitude_longitude",
        "semi_major_axis": 6378137.0,
        "inverse_flattening": 298.257223563,
        "longitude_of_prime_meridian": 0.0,
        "crs_wkt": (
            'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
            'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],'
            'AXIS["Latitude",NORTH],AXIS["Longitude",EAST],AUTHORITY["EPSG","4326"]]'
        ),
    },
}


def add_cf_metadata(maps: xr.Dataset, start: pd.Timestamp, observations: xr.Dataset) -> xr.Dataset:
    """Add the time coordinates and the CF attributes of a forecast.

    Args:
        maps: Variables on ([member,] time, latitude, longitude), at leads 0, 1, ... days.
        start: The day of lead 0.
        observations: The input, whose `source`, `credit` and `sample` attributes are copied.
    """
    leads = pd.to_timedelta(np.arange(maps.sizes["time"]), "D").as_unit("ns")
    forecast = maps.assign_coords(
        time=start + leads,
        forecast_period=("time", leads),
        forecast_reference_time=start.as_unit("ns").to_datetime64(),
    )
    if "member" in forecast.dims:
        forecast = forecast.assign_coords(member=np.arange(maps.sizes["member"], dtype=np.int32))
    for name in map(str, forecast.coords):
        forecast[name].attrs = _COORDINATE_ATTRIBUTES[name]
    for name in map(str, forecast.data_vars):
        forecast[name].attrs = _build_variable_attributes(name, forecast)
    return add_grid_mapping(forecast).assign_attrs(_build_global_attributes(start, observations))


def add_grid_mapping(maps: xr.Dataset) -> xr.Dataset:
    """Declare WGS 84 (EPSG:4326) in a scalar `crs` coordinate, which GDAL and QGIS read."""
    variables = {name: variable.assign_attrs(grid_mapping="crs") for name, variable in maps.items()}
    crs = xr.Variable((), np.int32(0), _COORDINATE_ATTRIBUTES["crs"])
    return maps.assign(variables).assign_coords(crs=crs)


def _build_variable_attributes(name: str, forecast: xr.Dataset) -> dict[str, str]:
    quantity = ATTRIBUTES[name.removesuffix("_std")]
    if name.endswith("_std"):
        return quantity | {
            "standard_name": f"{quantity['standard_name']} standard_error",
            "long_name": f"expected error of {quantity['long_name']}",
        }
    return quantity | ({"ancillary_variables": f"{name}_std"} if f"{name}_std" in forecast else {})


def _build_global_attributes(start: pd.Timestamp, observations: xr.Dataset) -> dict[str, str | int]:
    sample = int(observations.attrs.get("sample", 0))
    origin = "the bundled sample of " if sample else ""
    return {
        "Conventions": "CF-1.11",
        "title": f"Geo-DINO surface current forecast from {origin}{start:%Y-%m-%d}",
        "source": observations.attrs.get("source") or "unnamed observations",
        "credit": observations.attrs.get("credit", ""),
        "sample": sample,
        "history": f"Made by geodino {geodino.__version__}",
        **FORECAST.attributes,
    }
