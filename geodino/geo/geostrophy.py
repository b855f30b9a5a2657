"""Surface currents from sea surface height."""

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from geodino.geo.earth import EARTH_ROTATION, EQUATORIAL_LATITUDE, GRAVITY, METRES_PER_DEGREE
from geodino.geo.variables import ATTRIBUTES, detect_variable_set

# Centred differences on 3, 5, 7 and 9 points: the weights of f(x + k) - f(x - k), for k = 1, 2...
_STENCILS = (
    (1 / 2,),
    (2 / 3, -1 / 12),
    (3 / 4, -3 / 20, 1 / 60),
    (4 / 5, -1 / 5, 4 / 105, -1 / 280),
)
_SEARCH_CELLS = 4  # the radius of the open water that limits a coastal velocity
_MIN_SPEED_LIMIT = 0.15  # m/s


def add_geostrophic_velocities(maps: xr.Dataset) -> xr.Dataset:
    """Add u = -(g/f) ∂h/∂y and v = (g/f) ∂h/∂x to maps of height.

    Args:
        maps: `adt` or `sla` in m, on (..., latitude, longitude). Maps of velocity are returned
            unchanged.

    Returns:
        `maps` with the velocities in m/s, NaN within 5° of the equator, where the balance fails.
    """
    variable_set = detect_variable_set(maps)
    if variable_set.height is None or variable_set.height not in maps:
        return maps
    height = maps[variable_set.height].transpose(..., "latitude", "longitude")
    latitude, longitude = (maps[name].values.astype(float) for name in ("latitude", "longitude"))
    east_factor, north_factor = compute_geostrophic_factors(latitude[:, None])
    values = height.values
    east = east_factor * _differentiate(values.swapaxes(-1, -2), latitude).swapaxes(-1, -2)
    north = north_factor * _differentiate(values, longitude)
    for index in np.ndindex(values.shape[:-2]):
        _limit_coastal_velocities(east[index], north[index], np.isnan(values[index]))
    return maps.assign(
        {
            name: (height.dims, velocity.astype(values.dtype), ATTRIBUTES[name])
            for name, velocity in ((variable_set.east, east), (variable_set.north, north))
        }
    )


def compute_geostrophic_factors(latitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return u per metre of height a degree northward, and v per metre a degree eastward.

    Both are in m/s, with the shape of `latitude`, and NaN within 5° of the equator.
    """
    is_balanced = (abs(latitude) >= EQUATORIAL_LATITUDE) & (abs(latitude) < 90)
    angle = np.radians(np.where(is_balanced, latitude, np.nan))
    speed_per_slope = GRAVITY / (2 * EARTH_ROTATION * np.sin(angle) * METRES_PER_DEGREE)
    return -speed_per_slope, speed_per_slope / np.cos(angle)


def _limit_coastal_velocities(east: np.ndarray, north: np.ndarray, is_missing: np.ndarray) -> None:
    """Replace, in place, coastal velocities that far exceed those of the open water nearby.

    Mapped heights in bays and inlets have errors of centimetres, which a one-sided difference
    turns into a jet. A true boundary current also shows in the cells offshore, and is kept.
    At twice the fastest speed nearby, a velocity is replaced wholly by their mean.
    """
    if not is_missing.any():
        return
    is_coastal = is_missing.copy()
    for view in (is_coastal, is_coastal.T):
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    rows, columns = np.nonzero(is_coastal & (east**2 + north**2 > _MIN_SPEED_LIMIT**2))
    velocity = east[rows, columns] + 1j * north[rows, columns]
    offshore = np.pad(
        np.where(is_coastal, np.nan, east + 1j * north), _SEARCH_CELLS, constant_values=np.nan
    )
    nearby = sliding_window_view(offshore, (2 * _SEARCH_CELLS + 1,) * 2)[rows, columns]
    count = np.isfinite(nearby).sum(axis=(1, 2))
    nearby = np.nan_to_num(nearby)
    limit = np.maximum(abs(nearby).max(axis=(1, 2)), _MIN_SPEED_LIMIT)
    weight = (abs(velocity) / limit - 1).clip(0, 1) * (count > 0)
    velocity += weight * (nearby.sum(axis=(1, 2)) / np.maximum(count, 1) - velocity)
    east[rows, columns], north[rows, columns] = velocity.real, velocity.imag


def _differentiate(values: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Return the change per degree along the last axis, by the widest stencil without a NaN."""
    size, radius = len(degrees), len(_STENCILS)
    if size < 2:
        return np.full_like(values, np.nan)
    spacing = np.gradient(degrees)
    widths = [(0, 0)] * (values.ndim - 1) + [(radius, radius)]
    padding: dict = (
        {"mode": "wrap"} if np.isclose(abs(spacing.sum()), 360) else {"constant_values": np.nan}
    )
    padded = np.pad(values, widths, **padding)
    shifted = {k: padded[..., radius + k : radius + k + size] for k in range(-radius, radius + 1)}
    change = np.where(np.isnan(shifted[1]), values - shifted[-1], shifted[1] - values)
    for weights in _STENCILS:
        centred = np.add.reduce(
            [w * (shifted[k] - shifted[-k]) for k, w in enumerate(weights, start=1)]
        )
        np.copyto(change, centred, where=np.isfinite(centred) & np.isfinite(values))
    return change / spacing
