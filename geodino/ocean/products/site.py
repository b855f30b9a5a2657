"""The current at one position, day by day."""

from pathlib import Path

import numpy as np
import xarray as xr

from geodino.ocean.products.ensemble import (
    QUANTILES,
    check_forecast,
    describe_product,
    draw_correlated_errors,
)
from geodino.ocean.products.interpolation import CurrentField
from geodino.ocean.products.probability import compute_exceedance_probability
from geodino.ocean.products.quantities import compute_direction, parse_speed
from geodino.ocean.products.writers import flatten_quantiles, write_csv
from geodino.runtime.formats import SITE

SAMPLE_COUNT = 20_000
DAILY_ERROR_CORRELATION = 0.9  # measured on hindcasts of the Gulf Stream

_VELOCITY, _DIRECTION = {"units": "m s-1"}, {"units": "degree", "comment": "towards, degrees true"}


def extract_site(
    forecast: xr.Dataset, latitude: float, longitude: float, threshold: float | str | None = None
) -> xr.Dataset:
    """Interpolate the current at one position, with its uncertainty.

    Args:
        forecast: With or without members.
        latitude: In degrees north.
        longitude: In degrees east, from -180 or from 0.
        threshold: A speed in m/s, or text with a unit, as in "1.5kn".

    Returns:
        On `time`: `east`, `north` and `speed` (m/s) and `direction` (towards, degrees true) of the
        mean current; `speed_quantiles` and `direction_quantiles` on (quantile, time). With a
        threshold: `exceedance_probability` for each day, `cumulative_exceedance_probability` for
        that day or an earlier one, and the scalar `any_day_probability`.
    """
    forecast = check_forecast(forecast, currents_for="the speed at a site")
    field, times = CurrentField(forecast), forecast.time.values
    position = np.array(float(latitude)), np.array(float(longitude))
    field.check_positions(times[0], *position, "The site")
    # Both are (component, member, time).
    members = np.stack([field.interpolate_members(time, *position) for time in times], axis=-1)
    std = np.stack([field.interpolate_std(time, *position) for time in times], axis=-1)[:, None]
    samples = members
    if not field.is_ensemble:
        correlations = DAILY_ERROR_CORRELATION ** (np.diff(times) / np.timedelta64(1, "D"))
        samples = members + std * draw_correlated_errors(correlations, SAMPLE_COUNT)

    east, north = members.mean(axis=1)
    direction, sample_speed = compute_direction(east, north), np.hypot(*samples)
    deviation = (compute_direction(*samples) - direction + 180) % 360 - 180
    direction_quantiles = (direction + np.quantile(deviation, QUANTILES, axis=0)) % 360
    quantile_dims = "quantile", "time"
    site = xr.Dataset(
        {
            "speed": ("time", np.hypot(east, north), _VELOCITY),
            "direction": ("time", direction, _DIRECTION),
            "east": ("time", east, _VELOCITY),
            "north": ("time", north, _VELOCITY),
            "speed_quantiles": (
                quantile_dims,
                np.quantile(sample_speed, QUANTILES, axis=0),
                _VELOCITY,
            ),
            "direction_quantiles": (quantile_dims, direction_quantiles, _DIRECTION),
        },
        {
            "time": times,
            "quantile": list(QUANTILES),
            "latitude": position[0],
            "longitude": position[1],
        },
        describe_product(forecast, SITE),
    )
    if threshold is None:
        return site

    threshold = parse_speed(threshold)
    daily = (sample_speed > threshold).mean(axis=0)
    if not field.is_ensemble:  # in closed form, so that it equals the probability map
        series = zip(("uo", "vo", "uo_std", "vo_std"), [east, north, *std[:, 0]], strict=True)
        cell = xr.Dataset({name: ("time", values) for name, values in series})
        daily = compute_exceedance_probability(cell, threshold).values
    sampled = np.logical_or.accumulate(sample_speed > threshold, axis=1).mean(axis=0)
    cumulative = np.fmax.accumulate(np.fmax(sampled, daily))
    return site.assign(
        exceedance_probability=("time", np.where(np.isnan(east), np.nan, daily)),
        cumulative_exceedance_probability=("time", cumulative),
        any_day_probability=cumulative[-1],
    ).assign_attrs(threshold=threshold)


def write_site(site: xr.Dataset, path: str | Path, *, overwrite: bool = False) -> None:
    """Write the result of `extract_site` as CSV, with a row for each day."""
    columns = {name: site[name].values for name in ("time", "latitude", "longitude")}
    for name in ("speed", "east", "north"):
        columns[f"{name}_m_s"] = site[name].values
    columns["direction_towards_deg"] = site.direction.values
    columns |= flatten_quantiles(site.speed_quantiles, "speed_{}_m_s")
    columns |= flatten_quantiles(site.direction_quantiles, "direction_{}_deg")
    if "threshold" in site.attrs:
        columns["threshold_m_s"] = site.attrs["threshold"]
        for name in ("exceedance_probability", "cumulative_exceedance_probability"):
            columns[name] = site[name].values
    write_csv([columns], path, SITE, overwrite=overwrite)
