"""Velocity components from speed and direction, or from a drifter's successive positions."""

import re

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.earth import METRES_PER_DEGREE
from geodino.geo.regions import wrap_longitude
from geodino.geo.variables import ATTRIBUTES
from geodino.ingest.units import convert_to_si, get_units, parse_numbers

FROM_POSITIONS = "derived_from_positions"  # an attribute of velocities that are yet to be derived
_MAX_STEP = pd.Timedelta(hours=36)
_STRANDED_DISTANCE_M = 150.0
_STRANDED_DURATION = pd.Timedelta(hours=6)


def add_derived_velocities(
    dataset: xr.Dataset, roles: dict[str, xr.DataArray]
) -> dict[str, xr.DataArray]:
    """Add the roles `uo` and `vo` to points that give velocities only indirectly.

    Args:
        dataset: The file that the variables belong to.
        roles: Its recognised variables, by role.

    Returns:
        `roles`, with components in m/s if it has `speed` and `direction`. If it has only positions
        and times, the components are NaN and have the attribute `FROM_POSITIONS`.
    """
    if set(roles) & {"uo", "vo", "ugos", "vgos"}:
        return roles
    if {"speed", "direction"} <= set(roles):
        return roles | _convert_polar(roles["speed"], roles["direction"])
    if set(roles) & {*ATTRIBUTES, "mdt"} or not {"time", "latitude", "longitude"} <= set(roles):
        return roles
    latitude, time = roles["latitude"], roles["time"]
    is_track = latitude.dims == roles["longitude"].dims and set(time.dims) <= set(latitude.dims)
    if not is_track or time.size < 2 or "profile" in str(dataset.attrs.get("featureType")).lower():
        return roles
    missing = np.broadcast_to(np.float32("nan"), latitude.shape)
    return roles | {
        role: xr.DataArray(missing, dims=latitude.dims, name=role, attrs={FROM_POSITIONS: 1})
        for role in ("uo", "vo")
    }


def differentiate_positions(fixes: pd.DataFrame) -> pd.DataFrame:
    """Compute the mean velocity of each step, and date it on the day of its later fix.

    Args:
        fixes: Columns `platform`, `time`, `latitude` and `longitude`.

    Returns:
        A row for each fix that follows another within `_MAX_STEP`, at the step's midpoint, with
        `uo` and `vo` in m/s, the step's seconds as `weight`, and `is_stranded`.
    """
    fixes = fixes.drop_duplicates(["platform", "time"], keep="last").sort_values(
        ["platform", "time"]
    )
    steps = fixes.groupby("platform")[["time", "latitude", "longitude"]].diff()
    steps["longitude"] = wrap_longitude(steps.longitude)
    day, seconds = fixes.time.dt.floor("D"), steps.time.dt.total_seconds()
    latitude = fixes.latitude - steps.latitude / 2
    east = steps.longitude * np.cos(np.radians(latitude)) * METRES_PER_DEGREE
    north = steps.latitude * METRES_PER_DEGREE
    keys = [fixes.platform, day]
    path = pd.DataFrame({"east": east, "north": north}).groupby(keys).cumsum()
    excursion = np.hypot(path.east, path.north).groupby(keys).transform("max")
    duration = steps.time.groupby(keys).transform("sum")
    return fixes.assign(
        time=(fixes.time - steps.time / 2).clip(lower=day),
        latitude=latitude,
        longitude=wrap_longitude(fixes.longitude - steps.longitude / 2),
        uo=east / seconds,
        vo=north / seconds,
        weight=seconds,
        is_stranded=(excursion < _STRANDED_DISTANCE_M) & (duration >= _STRANDED_DURATION),
    )[steps.time <= _MAX_STEP]


def _convert_polar(speed: xr.DataArray, direction: xr.DataArray) -> dict[str, xr.DataArray]:
    """Directions are clockwise from true north, towards which the water flows unless stated."""
    units = get_units(direction).lower()
    labels = (direction.name, units, *map(direction.attrs.get, ("standard_name", "long_name")))
    description = " ".join(map(str, labels)).lower().replace("_", " ")
    if "magnetic" in description or not re.match(r"$|deg|°|rad|true|from|to", units):
        raise GeoDinoError(
            f"{direction.name!r} is in {units or 'magnetic degrees'!r}; give degrees clockwise "
            "from true north, or convert speed and direction to eastward and northward components."
        )
    angle = parse_numbers(direction.variable, direction.name).astype(float)
    angle = (
        angle if units.startswith("rad") else np.radians(np.where(abs(angle) <= 360, angle, np.nan))
    )
    sign = -1 if re.search(r"\bfrom\b(?! (true |the )?north)", description) else 1
    magnitude = convert_to_si(parse_numbers(speed.variable, speed.name), speed, "uo")
    vector = xr.Variable(speed.dims, np.where(magnitude >= 0, sign * magnitude, np.nan))
    bearing = xr.Variable(direction.dims, angle)
    return {
        role: xr.DataArray(vector * project(bearing), name=polar.name).assign_attrs(
            units="m/s", ancillary_variables=polar.attrs.get("ancillary_variables", "")
        )
        # Each component takes the name of one input, so that the flags of both are found.
        for role, polar, project in (("uo", speed, np.sin), ("vo", direction, np.cos))
    }
