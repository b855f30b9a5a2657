"""The variables of a forecast, and its uncertainty as a mean, a standard error or samples."""

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import (
    ABSOLUTE_HEIGHT,
    GEOSTROPHIC,
    GEOSTROPHIC_ANOMALY,
    HEIGHT_ANOMALY,
    TOTAL,
    VariableSet,
)
from geodino.runtime.formats import Format

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MAP_DIMS = ("time", "latitude", "longitude")

_VARIABLE_SETS = (ABSOLUTE_HEIGHT, GEOSTROPHIC, TOTAL, HEIGHT_ANOMALY, GEOSTROPHIC_ANOMALY)


def get_variable_set(forecast: xr.Dataset) -> VariableSet:
    """Return the names of a forecast's velocity components, and of its height if it has one."""
    for names in _VARIABLE_SETS:
        if all(name in forecast for name in names.forecast):
            return names
    raise GeoDinoError(
        f"The Dataset has the variables {', '.join(map(str, forecast))} and no surface current; "
        "give an ocean forecast from `geodino forecast`."
    )


def check_forecast(forecast: xr.Dataset, *, currents_for: str | None = None) -> xr.Dataset:
    """Check that a Dataset holds maps of currents, and give a selected day its time axis again.

    Args:
        forecast: On (member,) time, latitude and longitude.
        currents_for: The product that needs whole currents, if any. Anomalies are then refused.
    """
    names = get_variable_set(forecast)
    if "time" in forecast.coords and "time" not in forecast.dims:
        forecast = forecast.expand_dims("time")
    sizes = dict(forecast[names.east].sizes)
    is_map = (
        set(sizes) - {"member"} == set(MAP_DIMS) and min(map(sizes.__getitem__, MAP_DIMS[1:])) > 1
    )
    if not (is_map and all(forecast.indexes[dim].is_monotonic_increasing for dim in MAP_DIMS)):
        raise GeoDinoError(
            f"{names.east!r} has the dimensions {sizes}; give a forecast of at least 2 x 2 cells "
            "on ascending time, latitude and longitude."
        )
    if currents_for and names.east == GEOSTROPHIC_ANOMALY.east:
        raise GeoDinoError(
            f"The forecast holds anomalies ({names.east}, {names.north}), which lack the mean "
            f"current, so {currents_for} would be wrong; forecast again with --mdt, or from "
            "absolute heights or velocities."
        )
    return forecast


def compute_ensemble_mean(forecast: xr.Dataset) -> xr.Dataset:
    """Return the forecast without `member`. A variable with no `_std` gets the members' spread.

    One day of one variable is read at a time.
    """
    if "member" not in forecast.dims:
        return forecast
    reduced = forecast.drop_dims("member")
    for name, members in forecast.data_vars.items():
        if "member" not in members.dims:
            continue
        statistics = {name: np.mean} | (
            {} if f"{name}_std" in forecast else {f"{name}_std": np.std}
        )
        for output, statistic in statistics.items():
            days = [day.reduce(statistic, "member") for day in iterate_days(members.variable)]
            maps = xr.Variable.concat(days, "time") if "time" in members.dims else days[0]
            reduced[output] = maps.dims, maps.values, members.attrs
    return reduced


def iterate_days(variable: xr.Variable) -> list[xr.Variable]:
    """Return a lazy slice for each time, or the variable itself if it has no time dimension."""
    if "time" not in variable.dims:
        return [variable]
    return [variable.isel(time=index) for index in range(variable.sizes["time"])]


def draw_correlated_errors(correlations: np.ndarray, sample_count: int) -> np.ndarray:
    """Draw standard normal errors of two components as a first-order autoregressive process.

    Args:
        correlations: Between each step and the next, shape (step - 1,).
        sample_count: The number of series. They are the same on every call.

    Returns:
        Shape (component, sample, step).
    """
    errors = np.random.default_rng(0).standard_normal((len(correlations) + 1, 2, sample_count))
    for step, correlation in enumerate(correlations, start=1):
        errors[step] = correlation * errors[step - 1] + np.sqrt(1 - correlation**2) * errors[step]
    return errors.transpose(1, 2, 0)


def describe_product(forecast: xr.Dataset, file_format: Format) -> dict[str, str | int]:
    """Return a product's global attributes: its format, and the forecast's source and credit."""
    east = get_variable_set(forecast).east
    member_count = forecast.sizes.get("member")
    uncertainty = "the forecast's standard error" if f"{east}_std" in forecast else "none"
    inherited = ("source", "credit", "sample", "model_hash")
    return {key: forecast.attrs[key] for key in inherited if key in forecast.attrs} | {
        "Conventions": "CF-1.11",
        "current": "total" if east == TOTAL.east else "geostrophic",
        "uncertainty": f"{member_count} members" if member_count else uncertainty,
        **file_format.attributes,
    }
