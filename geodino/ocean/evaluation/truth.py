"""Reads the observations of one day, and interpolates a forecast to their positions and times.

A truth is a Dataset of one height or two velocity components. Its `time`, `latitude` and
`longitude` are the axes of a map, or coordinates on `obs`.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.geo.regions import Box
from geodino.geo.regridding import regrid_bilinear
from geodino.geo.variables import detect_variable_set
from geodino.ingest import select

AXES = ("time", "latitude", "longitude")
STENCIL_DEGREES = 1.25  # the half-width of the geostrophic stencil on a 0.25° grid
EXAMPLE_LEAD, EXAMPLE_DENSITY = 7, 0.5  # shown where a figure or summary has room for only one


def split_by_source(window: xr.Dataset) -> dict[str, xr.Dataset]:
    """Split a window into truths: its last day's "maps", its "tracks" and its "drifters".

    A source with no finite value is omitted.
    """
    sources = {}
    map_names = list(detect_variable_set(window).observed)
    if map_names[0] in window:
        sources["maps"] = window[map_names].reset_coords(drop=True).isel(time=-1)
    for source, names in (("tracks", ["adt"]), ("tracks", ["sla"]), ("drifters", ["uo", "vo"])):
        if f"obs_{names[0]}" in window:
            points = window[[f"obs_{name}" for name in names]].dropna("obs")
            sources[source] = points.rename({f"obs_{name}": name for name in (*names, *AXES)})
    return {source: truth for source, truth in sources.items() if truth.to_dataarray().count()}


def read_truths(observations: xr.Dataset, box: Box, day: pd.Timestamp) -> dict[str, xr.Dataset]:
    """Read the truths of one day.

    Args:
        observations: Normalised observations.
        box: The area to read.
        day: The date, at 00:00.

    Returns:
        The truths by source, as `split_by_source`. Maps of height become geostrophic velocities.
    """
    truths = split_by_source(select(observations, box, day, history_days=1))
    variables = detect_variable_set(observations)
    if "maps" in truths and variables.height:
        padded = select(observations, box.expand_by(STENCIL_DEGREES), day, history_days=1)
        flow = add_geostrophic_velocities(padded[[variables.height]])
        truths["maps"] = interpolate_maps(flow[[variables.east, variables.north]], truths["maps"])
    return truths


def match_forecast_to_truth(forecast: xr.Dataset, truth: xr.Dataset) -> xr.Dataset:
    """Return the forecast of the truth's variables, and any `_std`, in its names and positions."""
    variables = detect_variable_set(forecast)
    forecast_names = (variables.east, variables.north) if len(truth) == 2 else truth
    renames = {
        f"{forecast_name}{suffix}": f"{truth_name}{suffix}"
        for suffix in ("", "_std")
        for forecast_name, truth_name in zip(forecast_names, truth, strict=True)
        if f"{forecast_name}{suffix}" in forecast
    }
    return interpolate_maps(forecast[list(renames)].rename(renames), truth)


def select_example_lead(leads: Iterable[int]) -> int:
    """Return the lead nearest to `EXAMPLE_LEAD`; 0 only if there is no other."""
    return min(leads, key=lambda lead: (lead == 0, abs(lead - EXAMPLE_LEAD)))


def interpolate_maps(maps: xr.Dataset, target: xr.Dataset) -> xr.Dataset:
    """Interpolate maps linearly to the times and positions of another Dataset.

    Args:
        maps: On (..., [time,] latitude, longitude). A daily map is valid at 00:00, and the last
            one from then on.
        target: A map of one time, or points on `obs`.

    Returns:
        The values on the target's dimensions. A position is NaN if it is outside the grid, or
        nearer to NaN cells than to finite ones.
    """
    maps, time = maps.reset_coords(drop=True), target.time.variable
    if "time" in maps.dims:
        first, last = time.values.min(), pd.Timestamp(time.values.max()).ceil("D")
        maps = maps.sel(time=slice(maps.indexes["time"].asof(first), last))
        if maps.time.size == 1:
            maps = maps.isel(time=0, drop=True)
    values = maps.map(regrid_bilinear, args=(target.latitude.variable, target.longitude.variable))
    if "time" in values.dims:
        map_time = values.time.variable.to_base_variable()
        distance_days = abs(time.clip(max=map_time.values[-1]) - map_time) / np.timedelta64(1, "D")
        weight = xr.DataArray(1 - distance_days)
        values = (values * weight).where(weight > 0, 0).sum("time", skipna=False)
    return values.assign_coords({axis: target[axis].variable for axis in AXES})
