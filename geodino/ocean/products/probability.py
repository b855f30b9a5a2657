"""The probability that the current is faster than a threshold."""

import numpy as np
import xarray as xr

from geodino.ocean.products.ensemble import get_variable_set, iterate_days
from geodino.ocean.products.quantities import parse_speed

# In standard errors. Further from the threshold than this, the probability rounds to 0 or 1.
_CERTAIN_DISTANCE = 6
_MAX_RICE_SPEED = 1e3  # in standard errors; beyond it the Rice distribution is normal


def compute_exceedance_probability(forecast: xr.Dataset, threshold: float | str) -> xr.DataArray:
    """Compute the probability that the speed exceeds a threshold.

    It is the fraction of members. Without members, each component has an independent normal
    error of `_std`, so the speed has a Rice distribution. With neither, it is 0 or 1.

    Args:
        forecast: A forecast or any selection of one: maps, one day, one cell or points.
        threshold: In m/s, or text with a unit, as in "1.5kn".

    Returns:
        From 0 to 1, on the velocities' dimensions without `member`; NaN where they are NaN.
    """
    threshold = parse_speed(threshold)
    names = get_variable_set(forecast)
    east, north = forecast[names.east], forecast[names.north]
    if "member" in east.dims:
        days = []
        for day_east, day_north in zip(
            *map(iterate_days, (east.variable, north.variable)), strict=True
        ):
            square = day_east**2 + day_north**2
            fraction = (square > threshold**2).mean("member")
            days.append(fraction.where(square.notnull().all("member")))
        probability = xr.Variable.concat(days, "time") if "time" in east.dims else days[0]
    else:
        speed = (east.variable**2 + north.variable**2) ** 0.5
        errors = [
            forecast.variables.get(f"{name}_std", 0 * speed) for name in (names.east, names.north)
        ]
        std = (((errors[0] ** 2 + errors[1] ** 2) / 2) ** 0.5).set_dims(speed.sizes)
        probability = speed.copy(data=_compute_rice_survival(speed.values, std.values, threshold))
    coords = {name: value for name, value in east.coords.items() if "member" not in value.dims}
    attrs = {"long_name": f"probability of a speed above {threshold:.3g} m/s", "units": "1"}
    return xr.DataArray(
        probability.values.astype(np.float32),
        coords,
        probability.dims,
        "exceedance_probability",
        attrs | {"threshold": threshold},
    )


def _compute_rice_survival(speed: np.ndarray, std: np.ndarray, threshold: float) -> np.ndarray:
    from scipy.special import chndtr, ndtr

    probability = np.where(np.isnan(speed), np.nan, speed > threshold)
    uncertain = abs(speed - threshold) < _CERTAIN_DISTANCE * std
    centre, limit = speed[uncertain] / std[uncertain].astype(float), threshold / std[uncertain]
    survival, is_rice = ndtr(centre - limit), centre < _MAX_RICE_SPEED
    survival[is_rice] = 1 - chndtr(limit[is_rice] ** 2, 2, centre[is_rice] ** 2)
    probability[uncertain] = survival
    return probability
