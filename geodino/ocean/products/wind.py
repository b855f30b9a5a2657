"""A user's 10 m wind, from the layouts of ERA5, NCEP, GFS, MERRA-2, CCMP and Copernicus."""

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box, wrap_longitude
from geodino.ingest.files import open_file, translate_read_errors
from geodino.ingest.times import decode_times
from geodino.ingest.units import get_si_factor, get_units
from geodino.ocean.products.export import GRIB_SUFFIXES
from geodino.ocean.products.interpolation import MapInterpolator
from geodino.ocean.products.writers import import_optional
from geodino.runtime.paths import Paths, expand_paths

# In lower case, best first; {} is u or v.
_WIND_NAMES = (
    "{}10 10{} {}10m {}grd10m {}grd_10maboveground {}-component_of_wind_height_above_ground "
    "{}wnd {}as wind_{} {}_wind {}grd"
)
_COMPONENTS = {"u": ("eastward_wind", "x_wind"), "v": ("northward_wind", "y_wind")}
_GRIB_OPTIONS = {
    "filter_by_keys": {"shortName": ["10u", "10v"]},
    "time_dims": ("valid_time",),
    "indexpath": "",  # cfgrib would otherwise write, and later load, a pickle beside the file
}
_ENSEMBLE_DIMS = ("number", "member", "realization", "ens", "expver")
_WIND_HEIGHT = 10  # m
_MAX_WIND_SPEED = 120.0  # m/s; beyond it a value is an undeclared fill value
_MAX_TIME_GAP = pd.Timedelta(days=1)


def open_wind(
    wind: xr.Dataset | Paths, box: Box, first: pd.Timestamp, last: pd.Timestamp
) -> MapInterpolator:
    """Read the eastward and northward wind, in m/s, in a box and period.

    Args:
        wind: A Dataset, or NetCDF, Zarr or GRIB files on a latitude-longitude grid. The
            components and the times may be split between files. Of an ensemble, the mean is used.
        box: Where the wind is needed. The files may cover less.
        first: The first time that the files must cover, in UTC.
        last: The last such time.
    """
    pieces: dict[str, list[xr.DataArray]] = {"u": [], "v": []}
    for source, dataset in (
        [("The wind", wind)] if isinstance(wind, xr.Dataset) else _open_files(wind)
    ):
        for component, found in pieces.items():
            if (variable := _find_component(dataset, component)) is not None:
                with translate_read_errors(source):
                    found.append(_read_maps(variable, source, box, first, last))
    if not all(pieces.values()):
        raise GeoDinoError(
            "The wind lacks a component; give u10 and v10, uwnd and vwnd, or variables with the "
            "standard names eastward_wind and northward_wind."
        )
    try:
        components = [
            xr.concat(found, "time", join="exact")
            .drop_duplicates("time", keep="last")
            .sortby("time")
            for found in pieces.values()
        ]
        east, north = xr.align(*components, join="inner")
        xr.align(*components, join="exact", exclude=["time"])
    except ValueError as error:
        raise GeoDinoError("The wind's files are on different grids; give one grid.") from error
    times = east.indexes["time"]
    before, after = times[times <= first], times[times >= last]
    is_covered = len(before) and len(after)
    if (
        not is_covered
        or times[(times >= before[-1]) & (times <= after[0])].diff().max() > _MAX_TIME_GAP
    ):
        raise GeoDinoError(
            f"The wind does not cover {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC at least "
            "daily; give more wind, or fewer days."
        )
    return MapInterpolator(xr.Dataset({"u": east, "v": north}), ["u", "v"], margin_degrees=360)


def _open_files(paths: Paths) -> list[tuple[str, xr.Dataset]]:
    opened = []
    for path in expand_paths(paths, {".nc", ".nc4", *GRIB_SUFFIXES}):
        # NOAA's GRIB files have names such as gfs.t00z.pgrb2.0p25.f003.
        if path.suffix.lower() in GRIB_SUFFIXES or "pgrb" in path.name:
            import_optional("cfgrib", "Reading GRIB")
            try:
                dataset = xr.open_dataset(path, engine="cfgrib", backend_kwargs=_GRIB_OPTIONS)
            except Exception as error:  # ecCodes has its own family of errors
                raise GeoDinoError(f"{path.name} cannot be read as GRIB ({error}).") from error
        else:
            dataset = open_file(path, {})
        opened.append((path.name, dataset))
    return opened


def _find_component(dataset: xr.Dataset, component: str) -> xr.DataArray | None:
    by_name = {str(name).lower(): variable for name, variable in dataset.data_vars.items()}
    by_standard_name = {v.attrs.get("standard_name"): v for v in reversed(by_name.values())}
    names = [*_WIND_NAMES.replace("{}", component).split(), *_COMPONENTS[component]]
    found = [by_name.get(name) for name in names] + [
        by_standard_name.get(_COMPONENTS[component][0])
    ]
    return next((variable for variable in found if variable is not None), None)


def _read_maps(
    wind: xr.DataArray, source: str, box: Box, first: pd.Timestamp, last: pd.Timestamp
) -> xr.DataArray:
    """Return the part of a component in `box` and near the period, on ascending axes."""
    coords = {str(name).lower(): wind[name] for name in wind.coords}
    dims_as_time = [name for name in coords if name.startswith("time") and coords[name].ndim]
    axes = [
        next((coords[name] for name in names if name in coords), None)
        for names in (
            ("valid_time", "time", *dims_as_time),
            ("latitude", "lat"),
            ("longitude", "lon"),
        )
    ]
    time, latitude, longitude = axes
    if (
        time is None
        or latitude is None
        or longitude is None
        or max(a.ndim for a in (time, latitude, longitude)) > 1
    ):
        raise GeoDinoError(
            f"{wind.name!r} in {source} has the dimensions {wind.dims}; give it on one-dimensional "
            "time, latitude and longitude."
        )
    if any(
        get_units(axis).lower() in ("hpa", "pa", "millibar", "millibars")
        for axis in coords.values()
    ):
        raise GeoDinoError(f"{wind.name!r} in {source} is on pressure levels; give the 10 m wind.")
    dims = [(time.dims or ("time",))[0], *latitude.dims, *longitude.dims]
    for dim in set(wind.dims) - {*dims, *_ENSEMBLE_DIMS}:
        if wind.sizes[dim] > 1 and _WIND_HEIGHT not in wind.coords.get(dim, []):
            raise GeoDinoError(
                f"{wind.name!r} in {source} has no 10 m level on {dim!r}; select one."
            )
        wind = wind.isel({dim: abs(wind[dim].values - _WIND_HEIGHT).argmin()})

    times = np.atleast_1d(decode_times(time).values)
    steps = np.flatnonzero((times >= first - _MAX_TIME_GAP) & (times <= last + _MAX_TIME_GAP))
    margin = 1.5 * max(np.median(abs(np.diff(axis.values))) for axis in (latitude, longitude))
    south, north, west, east = (
        box.south - margin,
        box.north + margin,
        box.west - margin,
        box.east + margin,
    )
    latitudes, rows = np.unique(latitude.values.astype(float), return_index=True)
    longitudes, columns = np.unique(
        wrap_longitude(longitude.values.astype(float), west), return_index=True
    )
    is_row, is_column = (latitudes >= south) & (latitudes <= north), longitudes <= east
    if min(is_row.sum(), is_column.sum()) < 2:
        raise GeoDinoError(f"{source} has no wind in {box}; give a file that covers the drift.")
    indices = dict(zip(dims, (steps, rows[is_row], columns[is_column]), strict=True))
    maps = wind.variable.isel(indices, missing_dims="ignore").load() * get_si_factor(wind)
    maps = maps.where(abs(maps) < _MAX_WIND_SPEED)
    if ensemble_dims := [dim for dim in maps.dims if dim in _ENSEMBLE_DIMS]:
        maps = maps.mean(ensemble_dims)
    values = maps.set_dims({dim: len(index) for dim, index in indices.items()}).values
    grid = {"time": times[steps], "latitude": latitudes[is_row], "longitude": longitudes[is_column]}
    return xr.DataArray(values, grid)
