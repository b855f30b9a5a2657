"""A forecast as GRIB2 for chart plotters, GeoTIFF for GIS, or CSV."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import wrap_longitude
from geodino.ocean.products.ensemble import (
    MAP_DIMS,
    check_forecast,
    compute_ensemble_mean,
    get_variable_set,
)
from geodino.ocean.products.probability import compute_exceedance_probability
from geodino.ocean.products.quantities import compute_direction
from geodino.ocean.products.writers import check_suffix, format_times, import_optional, write_csv
from geodino.runtime.formats import EXPORT
from geodino.runtime.outputs import check_output, write_output

GRIB_SUFFIXES = (".grb2", ".grib2", ".grb", ".grib")
SUFFIXES = (*GRIB_SUFFIXES, ".tif", ".tiff", ".csv")

# OpenCPN reads currents from parameters 10.1.2 and 10.1.3 in template 4.0. It decodes simple
# packing of up to 25 bits with a bitmap in every build, and CCSDS packing in none.
_GRIB_KEYS = {
    "centre": 255,  # missing, so that no reader applies a centre's local rules
    "discipline": 10,  # oceanographic products
    "significanceOfReferenceTime": 1,  # start of forecast
    "typeOfProcessedData": 1,  # forecast
    "typeOfGeneratingProcess": 2,  # forecast
    "parameterCategory": 1,  # currents
    "typeOfFirstFixedSurface": 160,  # depth below sea level
    "scaleFactorOfFirstFixedSurface": 0,
    "scaledValueOfFirstFixedSurface": 0,
    "indicatorOfUnitOfTimeRange": 1,  # hours
    "shapeOfTheEarth": 6,
    "jScansPositively": 0,  # north to south
    "bitmapPresent": 1,
    "missingValue": 9999,
}
_GRIB_PARAMETERS = (2, 3)  # the eastward and northward components
_GRIB_BITS_PER_VALUE = 12  # steps of 1 mm/s over a range of 4 m/s


def export_forecast(
    forecast: xr.Dataset,
    path: str | Path,
    *,
    member: int | None = None,
    threshold: float | str | None = None,
    overwrite: bool = False,
) -> None:
    """Write a forecast in the format that the suffix of `path` names.

    Args:
        forecast: With or without members.
        path: Ends in .grb2 (the two velocity components), or in .tif or .csv (every variable and
            its `_std`, the speed and the direction).
        member: The ensemble member to write, in place of the mean.
        threshold: Adds the probability of a faster current to a GeoTIFF or CSV. In m/s, or text
            with a unit.
        overwrite: Also replace a file that is not an export.
    """
    suffix = check_suffix(path, SUFFIXES)
    check_output(path, EXPORT, overwrite=overwrite)
    is_grib = suffix in GRIB_SUFFIXES
    forecast = check_forecast(forecast, currents_for="currents in GRIB2" if is_grib else None)
    names = get_variable_set(forecast)
    if is_grib and threshold is not None:
        raise GeoDinoError(
            f"GRIB2 holds only the current, so it cannot use threshold={threshold!r}; export the "
            "probability as .tif or .csv."
        )
    maps = forecast
    if member is not None:
        members = forecast.member.values.tolist() if "member" in forecast.dims else []
        if member not in members:
            raise GeoDinoError(
                f"Cannot use member={member}; the forecast has {len(members)} members, counted "
                "from 0."
            )
        maps = forecast.sel(member=member)
    if is_grib:
        _write_grib(maps.drop_vars(names.height or []), path, overwrite)
        return

    maps = compute_ensemble_mean(maps).transpose(*MAP_DIMS)
    east, north = maps[names.east], maps[names.north]
    layers = {name: maps[name] for name in names.forecast} | {
        "speed": ((east**2 + north**2) ** 0.5).drop_attrs().assign_attrs(units="m s-1"),
        "direction": compute_direction(east, north).drop_attrs().assign_attrs(units="degree"),
    }
    layers |= {
        f"{name}_std": maps[f"{name}_std"] for name in names.forecast if f"{name}_std" in maps
    }
    if threshold is not None:
        probability = compute_exceedance_probability(forecast, threshold)
        layers["exceedance_probability"] = probability.transpose(*MAP_DIMS)
    if suffix == ".csv":
        write_csv(_iterate_rows(layers), path, EXPORT, overwrite=overwrite)
    else:
        _write_geotiff(layers, forecast.attrs, path, overwrite)


def _write_grib(forecast: xr.Dataset, path: str | Path, overwrite: bool) -> None:
    eccodes = import_optional("eccodes", "Writing GRIB2")
    names, maps = get_variable_set(forecast), compute_ensemble_mean(forecast)
    latitude, longitude = maps.latitude.values.astype(float), maps.longitude.values.astype(float)
    start = pd.Timestamp(maps.get("forecast_reference_time", maps.time).values.flat[0])
    keys = _GRIB_KEYS | {
        "dataDate": int(f"{start:%Y%m%d}"),
        "dataTime": int(f"{start:%H%M}"),
        "Ni": longitude.size,
        "Nj": latitude.size,
        "latitudeOfFirstGridPointInDegrees": latitude[-1],
        "latitudeOfLastGridPointInDegrees": latitude[0],
        "longitudeOfFirstGridPointInDegrees": longitude[0] % 360,
        "longitudeOfLastGridPointInDegrees": longitude[-1] % 360,
        "iDirectionIncrementInDegrees": np.diff(longitude).mean(),
        "jDirectionIncrementInDegrees": np.diff(latitude).mean(),
    }
    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    try:
        for key, value in keys.items():
            eccodes.codes_set(message, key, value)
        with write_output(path, EXPORT, overwrite=overwrite) as staged, staged.open("wb") as file:
            for index, time in enumerate(maps.indexes["time"]):
                eccodes.codes_set(message, "forecastTime", (time - start) // pd.Timedelta(hours=1))
                for parameter, name in zip(
                    _GRIB_PARAMETERS, (names.east, names.north), strict=True
                ):
                    values = maps[name].isel(time=index).transpose(*MAP_DIMS[1:]).values[::-1]
                    eccodes.codes_set(message, "parameterNumber", parameter)
                    eccodes.codes_set(message, "bitsPerValue", _GRIB_BITS_PER_VALUE)
                    filled = np.nan_to_num(values.astype(float), nan=_GRIB_KEYS["missingValue"])
                    eccodes.codes_set_values(message, filled.ravel())
                    file.write(_add_local_section(eccodes.codes_get_message(message)))
    finally:
        eccodes.codes_release(message)


def _add_local_section(message: bytes) -> bytes:
    """Insert the format's marker as section 2, which readers skip and ecCodes cannot fill."""
    # ecCodes takes the first two bytes for the number of a local definition, and 0 for none.
    content = bytes([2, 0, 0]) + EXPORT.marker.encode()
    section = (4 + len(content)).to_bytes(4) + content
    end_of_section_1 = 16 + int.from_bytes(message[16:20])
    total_length = (len(message) + len(section)).to_bytes(8)
    head, tail = message[16:end_of_section_1], message[end_of_section_1:]
    return message[:8] + total_length + head + section + tail


def _write_geotiff(
    layers: dict[str, xr.DataArray], attrs: dict, path: str | Path, overwrite: bool
) -> None:
    import_optional("rioxarray", "Writing GeoTIFF")
    grid = layers["speed"]
    values = np.stack([layer.values[:, ::-1] for layer in layers.values()], 1, dtype=np.float32)
    band_tags = [
        {"variable": name, "time": str(time)}
        | {key: layer.attrs[key] for key in ("units", "threshold") if key in layer.attrs}
        for time in format_times(grid.time.values)
        for name, layer in layers.items()
    ]
    bands = xr.DataArray(
        values.reshape(-1, *values.shape[2:]),
        {"y": grid.latitude.values[::-1].astype(float), "x": grid.longitude.values.astype(float)},
        ("band", "y", "x"),
        attrs={
            "long_name": [f"{tags['variable']} {tags['time'][:10]}" for tags in band_tags],
            "band_tags": band_tags,
        },
    )
    tags = {"generator": EXPORT.marker} | {key: attrs.get(key, "") for key in ("source", "credit")}
    with write_output(path, EXPORT, overwrite=overwrite) as staged:
        bands.rio.write_crs("EPSG:4326", inplace=True).rio.write_nodata(np.nan, inplace=True)
        bands.rio.to_raster(staged, driver="GTiff", tags=tags, interleave="band")


def _iterate_rows(layers: dict[str, xr.DataArray]) -> Iterator[dict[str, np.ndarray]]:
    """Yield the sea cells of each day."""
    grid = layers["speed"]
    suffixes = {"m s-1": "_m_s", "m": "_m", "degree": "_towards_deg"}
    for index, time in enumerate(grid.time.values):
        rows, columns = np.nonzero(np.isfinite(grid.values[index]))
        yield {
            "time": time,
            "latitude": grid.latitude.values[rows],
            "longitude": wrap_longitude(grid.longitude.values)[columns],
        } | {
            name + suffixes.get(layer.attrs.get("units", ""), ""): layer.values[
                index, rows, columns
            ]
            for name, layer in layers.items()
        }
