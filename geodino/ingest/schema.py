"""The canonical Dataset of observations, which `normalise` returns and all later code assumes.

Maps are variables of `geo.variables.ATTRIBUTES` on `MAP_DIMS`, in m or m/s. Points are variables
with the prefix `obs_` on the dimension `obs`. A Dataset holds either or both.
"""

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import ATTRIBUTES, detect_variable_set

MAP_DIMS = ("time", "latitude", "longitude")
POINT_COORDINATES = ("obs_time", "obs_latitude", "obs_longitude")


def has_maps(observations: xr.Dataset) -> bool:
    """Return whether canonical observations hold maps. A window of points has only their axes."""
    return any(name in observations for name in ATTRIBUTES)


def has_points(observations: xr.Dataset) -> bool:
    """Return whether canonical observations have the dimension of points, which may be empty."""
    return "obs" in observations.dims and "obs_time" in observations.variables


def validate_observations(observations: xr.Dataset) -> None:
    """Raise `GeoDinoError` unless `observations` is canonical. No map values are read."""
    if violation := _find_violation(observations):
        raise GeoDinoError(
            f"`observations` is not in canonical form: {violation}; "
            "pass it through `geodino.ingest.normalise`."
        )


def _find_violation(observations: xr.Dataset) -> str | None:
    expected_dims: dict[str, tuple[str, ...]] = {}
    if has_maps(observations):
        names = {*detect_variable_set(observations).observed} | (set(ATTRIBUTES) & {*observations})
        expected_dims |= dict.fromkeys(sorted(names), MAP_DIMS) | {dim: (dim,) for dim in MAP_DIMS}
    if has_points(observations):
        expected_dims |= dict.fromkeys(POINT_COORDINATES, ("obs",))
    if not expected_dims:
        return "it has neither maps nor points"
    for name, dims in expected_dims.items():
        if name not in observations.variables or observations.variables[name].dims != dims:
            return f"it has no variable {name!r} with dimensions {dims}"
        variable = observations.variables[name]
        if name.endswith("time") and variable.dtype.kind != "M":
            return f"{name!r} has type {variable.dtype}, not datetime64"
        if name in MAP_DIMS and not (variable.values[1:] > variable.values[:-1]).all():
            return f"{name!r} is not strictly ascending"
        if name == "time" and np.any(variable.values != variable.values.astype("M8[D]")):
            return "'time' has values other than midnight"
    return None
