"""The current that a vessel meets along a route, and the time that it gains or loses."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from pyproj import Geod

from geodino.errors import GeoDinoError
from geodino.geo.earth import METRES_PER_DEGREE
from geodino.geo.regions import wrap_longitude
from geodino.ocean.products.ensemble import (
    QUANTILES,
    check_forecast,
    describe_product,
    draw_correlated_errors,
)
from geodino.ocean.products.interpolation import CurrentField
from geodino.ocean.products.quantities import (
    KNOT,
    NAUTICAL_MILE,
    TimeLike,
    compute_direction,
    format_position,
    parse_speed,
    parse_time,
    split_speed,
)
from geodino.ocean.products.waypoints import Waypoints, read_waypoints
from geodino.ocean.products.writers import flatten_quantiles, write_csv
from geodino.runtime.formats import ROUTE

DEFAULT_SPEED = "14kn"
SAMPLE_COUNT = 1000
ERROR_CORRELATION_KM = 50.0  # e-folding; measured on along-track errors in the Gulf Stream

_STEPS_PER_CELL = 2
_READ_MARGIN_DEGREES = 2.0
_MIN_GROUND_SPEED_FRACTION = 0.05  # of the speed through the water
_UNITS = {
    "latitude": "degrees_north",
    "longitude": "degrees_east",
    "distance_km": "km",
    "course": "degree",
    "set": "degree",
    "time_gained_hours": "h",
}


def extract_route(
    forecast: xr.Dataset,
    waypoints: Waypoints,
    *,
    speed: float | str = DEFAULT_SPEED,
    depart: TimeLike | None = None,
) -> xr.Dataset:
    """Follow a vessel that holds the great circles between waypoints, at one speed through water.

    Args:
        forecast: With or without members.
        waypoints: A CSV or GPX file, a DataFrame, or (latitude, longitude) pairs.
        speed: In m/s, or text with a unit, as in "14kn".
        depart: The time at the first waypoint; by default, the start of the forecast.

    Returns:
        On `point`, the waypoints and a point every half cell between them: `time` of passing,
        `waypoint` (its name, or ""), `latitude`, `longitude`, `distance_km`, `course` and `set`
        (towards, degrees true); `drift`, `along_track_current`, `cross_track_current` (to
        starboard) and `speed_over_ground` in m/s; and `time_gained_hours` against still water.
        On (quantile, point): `along_track_current_quantiles` and `time_gained_hours_quantiles`.
        Where the forecast has a gap the current is NaN, and counts as none.
    """
    if isinstance(speed, str) and split_speed(speed, "speed")[1] is None:
        raise GeoDinoError(f"speed={speed!r} has no unit; write it as {speed}kn or {speed}m/s.")
    speed = parse_speed(speed, "speed")
    forecast = check_forecast(forecast, currents_for="the set and drift")
    currents = CurrentField(forecast, _READ_MARGIN_DEGREES)
    departure = currents.start if depart is None else parse_time(depart, "depart")
    currents.check_time(departure, "The departure")
    points = _lay_out_points(read_waypoints(waypoints), currents, departure.to_datetime64())
    lengths = np.diff(points.distance_km) * 1000
    times, members, std = _sail_route(currents, points, speed, departure)

    samples = members
    if not currents.is_ensemble:
        correlations = np.exp(-lengths / 1000 / ERROR_CORRELATION_KM)
        samples = members + std * draw_correlated_errors(correlations, SAMPLE_COUNT)
    mean, course = members.mean(axis=1), points.course.to_numpy()
    along, across = _rotate_to_track(mean, course)

    # A step has the course of its first point, and the mean current of both of its ends.
    on_steps = np.nan_to_num(samples[..., 1:]) / 2 + np.nan_to_num(samples[..., :-1]) / 2
    slowest = _MIN_GROUND_SPEED_FRACTION * speed
    ground_speed = np.fmax(_compute_ground_speed(on_steps, course[:-1], speed), slowest)
    gained = np.pad((lengths / speed - lengths / ground_speed).cumsum(axis=1), [(0, 0), (1, 0)])
    elapsed = (times - times[0]) / np.timedelta64(1, "s")
    variables = {name: points[name].to_numpy() for name in ("distance_km", "course")} | {
        "set": compute_direction(mean[0], mean[1]),
        "drift": np.hypot(*mean),
        "along_track_current": along,
        "cross_track_current": across,
        "speed_over_ground": _compute_ground_speed(np.nan_to_num(mean), course, speed),
        "time_gained_hours": (points.distance_km.to_numpy() * 1000 / speed - elapsed) / 3600,
        "along_track_current_quantiles": np.quantile(
            _rotate_to_track(samples, course)[0], QUANTILES, axis=0
        ),
        "time_gained_hours_quantiles": np.quantile(gained / 3600, QUANTILES, axis=0),
    }
    variables |= {name: points[name].to_numpy() for name in ("latitude", "longitude")}
    route = xr.Dataset(
        {
            name: (
                ("quantile", "point")[-values.ndim :],
                values,
                {"units": _UNITS.get(name.removesuffix("_quantiles"), "m s-1")},
            )
            for name, values in variables.items()
        },
        {
            "time": ("point", times),
            "waypoint": ("point", points.waypoint.to_numpy(str)),
            "quantile": list(QUANTILES),
        },
        describe_product(forecast, ROUTE) | {"speed": speed},
    )
    return route.set_coords(["latitude", "longitude"])


def write_route(route: xr.Dataset, path: str | Path, *, overwrite: bool = False) -> None:
    """Write the result of `extract_route` as CSV, in knots and nautical miles."""
    columns = {name: route[name].values for name in ("time", "waypoint", "latitude")}
    columns["longitude"] = wrap_longitude(route.longitude.values)
    columns["distance_nm"] = route.distance_km.values * 1000 / NAUTICAL_MILE
    columns |= {f"{name}_deg": route[name].values for name in ("course", "set")}
    for name in ("drift", "along_track_current", "cross_track_current", "speed_over_ground"):
        columns[f"{name}_kn"] = route[name].values / KNOT
    columns["time_gained_h"] = route.time_gained_hours.values
    columns |= flatten_quantiles(route.along_track_current_quantiles / KNOT, "along_track_{}_kn")
    columns |= flatten_quantiles(route.time_gained_hours_quantiles, "time_gained_{}_h")
    write_csv([columns], path, ROUTE, overwrite=overwrite)


def _lay_out_points(
    waypoints: pd.DataFrame, currents: CurrentField, time: np.datetime64
) -> pd.DataFrame:
    """Divide the legs into steps, and check that they stay at sea within the forecast."""
    names, latitude, longitude = (
        waypoints[name].to_numpy() for name in ("name", "latitude", "longitude")
    )
    for index, name in enumerate(names):
        currents.check_positions(time, latitude[[index]], longitude[[index]], f"Waypoint {name!r}")
    geod = Geod(ellps="WGS84")
    bearings, _, lengths = geod.inv(longitude[:-1], latitude[:-1], longitude[1:], latitude[1:])
    if not lengths.any():
        raise GeoDinoError("The waypoints are all at one position; use `geodino site` for that.")
    step_metres = currents.spacing * METRES_PER_DEGREE / _STEPS_PER_CELL
    step_counts = np.ceil(lengths / step_metres).astype(int).clip(min=1)
    leg = np.append(np.arange(lengths.size).repeat(step_counts), lengths.size - 1)
    first_points = np.append(0, step_counts.cumsum())
    along_leg = lengths[leg] * (np.arange(leg.size) - first_points[leg]) / step_counts[leg]
    x, y, back_bearing = geod.fwd(longitude[leg], latitude[leg], bearings[leg], along_leg)
    for is_invalid, reason in (
        (~currents.contains(y, x), "leaves the forecast"),
        (currents.is_ashore(y, x), "crosses land"),
    ):
        if is_invalid.any():
            index = int(is_invalid.argmax())
            raise GeoDinoError(
                f"The leg from {names[leg[index]]!r} to {names[leg[index] + 1]!r} {reason} at "
                f"{format_position(y[index], x[index])}; add a waypoint that keeps it at sea."
            )
    points = pd.DataFrame(
        {
            "waypoint": "",
            "latitude": y,
            "longitude": np.unwrap(wrap_longitude(x, currents.box.west), period=360),
            "distance_km": (np.append(0, lengths.cumsum())[leg] + along_leg) / 1000,
            "course": (back_bearing + 180) % 360,
        }
    )
    points.loc[first_points, "waypoint"] = names
    return points


def _sail_route(
    currents: CurrentField, points: pd.DataFrame, speed: float, departure: pd.Timestamp
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Step along the route through the mean current.

    Returns:
        The time at each point; then every member's current and its `_std` at those times, in
        m/s, each with shape (component, member, point).
    """
    times, members, errors = [], [], []
    time, ground_speed, previous = departure, speed, np.zeros(2)
    lengths = np.diff(points.distance_km, prepend=0) * 1000
    courses = points.course.shift(1).bfill()
    for latitude, longitude, length, course in zip(
        points.latitude, points.longitude, lengths, courses, strict=True
    ):
        position = np.array(latitude), np.array(longitude)
        estimate = (time + pd.Timedelta(seconds=length / ground_speed)).to_datetime64()
        members.append(currents.interpolate_members(estimate, *position))
        errors.append(currents.interpolate_std(estimate, *position)[:, None])
        current = np.nan_to_num(members[-1].mean(axis=1))
        if length:
            ground_speed = float(_compute_ground_speed((previous + current) / 2, course, speed))
            if not ground_speed > _MIN_GROUND_SPEED_FRACTION * speed:
                raise GeoDinoError(
                    f"At {format_position(latitude, longitude)} a current of "
                    f"{math.hypot(*current) / KNOT:.1f} kn stops a vessel of {speed / KNOT:.1f} kn "
                    "from holding its track; raise the speed, or move the route."
                )
            time += pd.Timedelta(seconds=length / ground_speed)
        if time > currents.end:
            raise GeoDinoError(
                f"The vessel is still at {format_position(latitude, longitude)} when the forecast "
                f"ends, at {currents.end:%Y-%m-%d %H:%M} UTC; depart earlier, raise the speed or "
                "shorten the route."
            )
        times.append(time.as_unit("ns").to_datetime64())
        previous = current
    return np.array(times), np.stack(members, axis=-1), np.stack(errors, axis=-1)


def _rotate_to_track(
    current: np.ndarray, course: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Split (east, north) into the components ahead and to starboard."""
    sine, cosine = np.sin(np.radians(course)), np.cos(np.radians(course))
    return current[0] * sine + current[1] * cosine, current[0] * cosine - current[1] * sine


def _compute_ground_speed(
    current: np.ndarray, course: np.ndarray | float, speed: float
) -> np.ndarray:
    """The vessel steers into the cross current. The result is NaN where that is too strong."""
    along, across = _rotate_to_track(current, course)
    return along + np.sqrt(np.where(abs(across) < speed, speed**2 - across**2, np.nan))
