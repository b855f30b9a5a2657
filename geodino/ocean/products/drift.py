"""Trajectories of floating objects through a forecast, forwards or backwards in time."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from geodino.errors import GeoDinoError
from geodino.geo.earth import METRES_PER_DEGREE
from geodino.geo.regions import Box, wrap_longitude
from geodino.ocean.products.advection import (
    DRIFTING,
    FAST_CURRENT,
    MAX_LATITUDE,
    OUTSIDE,
    STRANDED,
    Flow,
    advect_particles,
)
from geodino.ocean.products.ensemble import check_forecast, describe_product
from geodino.ocean.products.interpolation import CurrentField, MapInterpolator
from geodino.ocean.products.quantities import TimeLike, format_position, parse_time
from geodino.runtime.formats import DRIFT
from geodino.runtime.paths import Paths

DEFAULT_WINDAGE = 0.03
MAX_WINDAGE = 0.2
MAX_POSITIONS = 200_000_000  # particles x hours

# The velocity that the maps lack, as the standard deviation of a component in m/s.
# `pipelines/product_skill.py --tune` fits it to drifters.
UNRESOLVED_SPEED = 0.12

_SAMPLES_PER_OBJECT, _MIN_SAMPLES_PER_OBJECT, _SAMPLE_BUDGET = 500, 50, 25_000
_READ_MARGIN_DEGREES = 2.0
_HOUR, _DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)


def simulate_drift(
    forecast: xr.Dataset,
    latitude: ArrayLike,
    longitude: ArrayLike,
    *,
    days: float | None = None,
    time: TimeLike | None = None,
    wind: xr.Dataset | Paths | None = None,
    windage: float | None = None,
    backward: bool = False,
    samples: int | None = None,
    seed: int = 0,
    unresolved_speed: float = UNRESOLVED_SPEED,
    skip_invalid: bool = False,
) -> xr.Dataset:
    """Advect objects with the forecast current, by the fourth-order Runge-Kutta method.

    Args:
        forecast: With or without members.
        latitude: Of one object or an array of them, in degrees north.
        longitude: In degrees east, from -180 or from 0.
        days: How long to drift; by default, to the end of the forecast.
        time: When the objects are at those positions; by default, the start of the forecast.
        wind: The 10 m wind, as a Dataset or files.
        windage: The fraction of the wind that is added to the current; 0.03 by default.
        backward: Go back in time. The defaults of `time` and `days` are then reversed.
        samples: The number of perturbed particles for each object, which carry its uncertainty.
            By default 500; fewer above 50 objects, and none above 500.
        seed: For the perturbations.
        unresolved_speed: The error of a component, in m/s, from the motion that the maps lack.
        skip_invalid: Give NaN for an object on land or outside the forecast, and raise no error.

    Returns:
        Hourly `latitude`, `longitude` and `status` on ((member,) trajectory, time), in the order
        of integration. The status is 0 while drifting, 1 once stranded, and 2 once beyond the
        currents or the wind, where the position is NaN. Longitudes follow the forecast's. The
        perturbed particles are `sample_latitude`, `sample_longitude` and `sample_status`, on
        (sample, trajectory, time).
    """
    forecast = check_forecast(forecast, currents_for="a drift")
    currents = CurrentField(forecast, _READ_MARGIN_DEGREES)
    times = _list_times(currents, time, days, backward)
    release = _parse_release(latitude, longitude)
    object_count = release.shape[1]
    if samples is None:
        samples = min(_SAMPLES_PER_OBJECT, _SAMPLE_BUDGET // object_count)
        samples *= samples >= _MIN_SAMPLES_PER_OBJECT
    member_count = currents.member_count
    position_count = (member_count + samples) * object_count * len(times)
    if samples < 0 or position_count > MAX_POSITIONS:
        raise GeoDinoError(
            f"{object_count:,} objects with samples={samples} give {position_count:,} hourly "
            f"positions; use 0 to {MAX_POSITIONS:,}, with fewer objects, samples or days."
        )
    if not skip_invalid:
        currents.check_positions(times.values[0], release[0], release[1], "The object")
    release[1] = wrap_longitude(release[1], currents.box.west)
    flow = Flow(currents, *_open_wind(wind, windage, release, times), unresolved_speed)
    if flow.wind and not skip_invalid and not (covered := flow.wind.contains(*release)).all():
        position = format_position(*release[:, covered.argmin()])
        raise GeoDinoError(f"The wind does not cover {position}; give a file that does.")

    # The particles are (member or sample, object), flattened. Samples take the members in turn.
    rows = np.arange(member_count + samples).repeat(object_count)
    positions, status = advect_particles(
        flow,
        times,
        np.tile(release, member_count + samples),
        member=rows % member_count,
        is_sample=rows >= member_count,
        rng=np.random.default_rng(seed),
    )
    arrays = [array.reshape(-1, object_count, len(times)) for array in (*positions, status)]
    attrs = describe_product(forecast, DRIFT) | {
        "featureType": "trajectory",
        "windage": flow.windage,
    }
    attrs["comment"] = _describe_omissions(attrs["current"] == "total", flow.windage)
    drift = _build_dataset([array[:member_count] for array in arrays], "member", "")
    if currents.is_ensemble:
        drift = drift.assign_coords(member=forecast.member.variable)
    else:
        drift = drift.squeeze("member")
    if samples:
        drift.update(
            _build_dataset([array[member_count:] for array in arrays], "sample", "sample_")
        )
    identifiers = np.arange(object_count, dtype=np.int32)
    return (
        drift.set_coords(["latitude", "longitude"])
        .assign_coords(
            trajectory=(
                "trajectory",
                identifiers,
                {"cf_role": "trajectory_id", "long_name": "object"},
            ),
            time=("time", times, {"standard_name": "time", "units_metadata": "leap_seconds: none"}),
        )
        .assign_attrs(attrs, title="Geo-DINO drift")
    )


def _list_times(
    currents: CurrentField, time: TimeLike | None, days: float | None, backward: bool
) -> pd.DatetimeIndex:
    first, last = (currents.end, currents.start) if backward else (currents.start, currents.end)
    if time is not None:
        first = parse_time(time, "time")
        currents.check_time(first, "The object's time")
    available_days = abs(last - first) / _DAY
    if not 0 < (days := available_days if days is None else days) <= available_days + 1e-9:
        raise GeoDinoError(
            f"Cannot drift for days={days:g}: the forecast has {available_days:g} days "
            f"{'before' if backward else 'after'} {first:%Y-%m-%d %H:%M} UTC; give days above 0 "
            "and within them, or another time."
        )
    seconds = max(round(days * _DAY.total_seconds()), 1)
    offsets = pd.to_timedelta([*range(0, seconds, int(_HOUR.total_seconds())), seconds], "s")
    return (first - offsets if backward else first + offsets).as_unit("ns")


def _parse_release(latitude: ArrayLike, longitude: ArrayLike) -> np.ndarray:
    """Return the positions with shape (2, object)."""
    try:
        release = np.array(np.broadcast_arrays(latitude, longitude), float).reshape(2, -1)
    except ValueError:
        release = np.empty((2, 0))
    if not release.size:
        raise GeoDinoError(
            f"latitude has shape {np.shape(latitude)} and longitude {np.shape(longitude)}; give "
            "numbers, or non-empty arrays of one shape."
        )
    return release


def _open_wind(
    wind: xr.Dataset | Paths | None,
    windage: float | None,
    release: np.ndarray,
    times: pd.DatetimeIndex,
) -> tuple[MapInterpolator | None, float]:
    if wind is None:
        if windage:
            raise GeoDinoError(f"windage={windage:g} needs a wind; give one with --wind.")
        return None, 0.0
    windage = DEFAULT_WINDAGE if windage is None else windage
    if not 0 <= windage <= MAX_WINDAGE:
        raise GeoDinoError(
            f"Cannot use windage={windage:g}; give a fraction from 0 to {MAX_WINDAGE}, such as "
            "0.03 for 3 %."
        )
    from geodino.ocean.products.wind import open_wind

    (south, west), (north, east) = np.nanmin(release, axis=1), np.nanmax(release, axis=1)
    reach = FAST_CURRENT * (times.max() - times.min()).total_seconds() / METRES_PER_DEGREE
    zonal_reach = min(reach / math.cos(math.radians(min(max(-south, north), MAX_LATITUDE))), 90)
    box = Box(west - zonal_reach, east + zonal_reach, south - reach, north + reach)
    return open_wind(wind, box, times.min(), times.max()), windage


def _build_dataset(arrays: list[np.ndarray], dim: str, prefix: str) -> xr.Dataset:
    flags = np.array([DRIFTING, STRANDED, OUTSIDE], np.int8)
    attributes: dict[str, dict] = {
        "latitude": {"standard_name": "latitude", "units": "degrees_north"},
        "longitude": {"standard_name": "longitude", "units": "degrees_east"},
        "status": {
            "long_name": "status",
            "flag_values": flags,
            "flag_meanings": "drifting stranded outside",
        },
    }
    return xr.Dataset(
        {
            prefix + name: ((dim, "trajectory", "time"), values, attrs)
            for (name, attrs), values in zip(attributes.items(), arrays, strict=True)
        }
    )


def _describe_omissions(is_total_current: bool, windage: float) -> str:
    omitted = ["tides", "inertial motion", "waves", "currents smaller than the grid"]
    if not windage:
        omitted[:0] = ["wind on the object"] + ["wind-driven currents"] * (not is_total_current)
    current = "total" if is_total_current else "geostrophic"
    wind = f" plus {100 * windage:g} % of the wind, straight downwind" if windage else " only"
    return f"Daily {current} current{wind}. Left out: {', '.join(omitted)}."
