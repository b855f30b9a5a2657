"""Observing systems emulated on complete maps, so that one archive trains for every input."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter, map_coordinates

from geodino.errors import GeoDinoError
from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.geo.sampling import sparsify_observations
from geodino.geo.variables import HISTORY_DAYS, detect_variable_set
from geodino.ocean.model.state import LATENT_DAYS
from geodino.ocean.training.windows import DAY, WindowPair, split_window

# The probabilities of each kind of degradation.
_DENSITIES = {1.0: 0.4, 0.7: 0.04, 0.5: 0.22, 0.3: 0.08, 0.2: 0.06, 0.1: 0.18, 0.04: 0.02}
_SAMPLINGS = {"random": 0.8, "fixed": 0.07, "tracks": 0.07, "coarse": 0.06}
_HISTORIES = {"whole": 0.72, "one day": 0.15, "short": 0.06, "irregular": 0.07}
_HOLE_PROBABILITY = 0.2

_PASSES_PER_DEGREE_AND_DAY = 28 / 360  # of one satellite
_SATELLITE_COUNTS = (2.0, 7.0)
_TRACK_SPACING_DEGREES = 0.07
_TRACK_ERROR_M = 0.035  # as for real unfiltered tracks
_DRIFTER_ERROR_M_S = 0.12
_MAX_DRIFTER_COUNT = 80
_DEGREES_PER_DAY_PER_M_S = 0.777


def thin_maps(window: xr.Dataset, start: pd.Timestamp, rng: np.random.Generator) -> WindowPair:
    """Draw a density, a sampling pattern, the days that are present, and a hole."""
    past, future = split_window(window, start)
    past = past.isel(time=slice(-LATENT_DAYS, None))
    history, count = _draw_choice(_HISTORIES, rng), past.sizes["time"]
    if history == "irregular":
        past = window.sel(time=slice(start))
        earlier = rng.permutation(past.sizes["time"] - 1)[: rng.integers(1, 5)]
        past = past.isel(time=[*sorted(earlier), -1])
    elif history != "whole":
        past = past.isel(time=slice(-1 if history == "one day" else -rng.integers(2, 6), count))
    density, sampling = _draw_choice(_DENSITIES, rng), _draw_choice(_SAMPLINGS, rng)
    kept = np.ones(tuple(past.sizes[name] for name in ("time", "latitude", "longitude")), bool)
    if sampling == "coarse":
        stride = rng.integers(2, 7)
        kept &= (np.indices(kept.shape[1:]) % stride == 0).all(axis=0)
    else:
        past = sparsify_observations(past, density, sampling, int(rng.integers(2**31)))
    if rng.random() < _HOLE_PROBABILITY:  # on every day, or where a feed has stopped
        y, x = (
            abs(axis - rng.choice(axis)) < rng.uniform(0.5, 5)
            for axis in (past.latitude.values, past.longitude.values)
        )
        kept[-rng.choice([1, 2, 3, 5, HISTORY_DAYS, HISTORY_DAYS]) :] &= ~(y[:, None] & x)
    masked = {name: np.where(kept, past[name].values, np.nan) for name in past.data_vars}
    return WindowPair(past.copy(data=masked), future)


def emulate_tracks(window: xr.Dataset, start: pd.Timestamp, rng: np.random.Generator) -> WindowPair:
    """Sample maps of height along the straight passes of several altimeters."""
    name = _get_height_name(window, "tracks")
    elapsed = (start - window.indexes["time"][0]) / DAY + 1
    day, latitude, longitude = (a.ravel() for a in _draw_passes(window, elapsed, rng))
    height = _sample_maps(window, name, day, latitude, longitude)
    height += rng.normal(0, _TRACK_ERROR_M * rng.uniform(0.4, 1.2), len(height))
    values = {name: height, "height_error": np.full_like(height, _TRACK_ERROR_M)}
    return _replace_past(window, start, values, day, latitude, longitude)


def emulate_drifters(
    window: xr.Dataset, start: pd.Timestamp, rng: np.random.Generator
) -> WindowPair:
    """Release drifters into the maps' currents, and take one noisy velocity a day from each."""
    variables = detect_variable_set(window)
    window = add_geostrophic_velocities(window)[[variables.east, variables.north]]
    window = window.rename({variables.east: "uo", variables.north: "vo"})
    count = int(_MAX_DRIFTER_COUNT ** rng.random())
    latitude, longitude = (rng.choice(window[n].values, count) for n in ("latitude", "longitude"))
    last_day, fixes, substep_count = (start - window.indexes["time"][0]).days, [], 4
    first_day = max(last_day - rng.choice([0, 3, HISTORY_DAYS, HISTORY_DAYS]), 0)
    for day in np.arange(first_day, last_day + 1, 1 / substep_count):
        position = np.full(count, day), latitude, longitude
        east, north = (_sample_maps(window, name, *position) for name in ("uo", "vo"))
        if day % 1 == 0.5:
            fixes.append([east, north, *position])
        step = _DEGREES_PER_DAY_PER_M_S / substep_count
        longitude = longitude + step * np.nan_to_num(east) / np.cos(np.radians(latitude))
        latitude = latitude + step * np.nan_to_num(north)
    east, north, *coordinates = np.concatenate(fixes, axis=1)
    noise = rng.normal(0, _DRIFTER_ERROR_M_S * rng.uniform(0.2, 1), (2, len(east)))
    values = {"uo": east + noise[0], "vo": north + noise[1]}
    values["velocity_error"] = np.full_like(east, _DRIFTER_ERROR_M_S)
    return _replace_past(window, start, values, *coordinates)


def emulate_real_time(
    window: xr.Dataset, start: pd.Timestamp, rng: np.random.Generator
) -> WindowPair:
    """Remake maps of height as a real-time product does: it changes only near each day's passes."""
    name = _get_height_name(window, "real-time")
    truth = window[name].values
    day, latitude, longitude = (a.ravel() for a in _draw_passes(window, len(truth), rng))
    rows, columns = _find_indices(window, latitude, longitude)
    edges = [np.arange(size + 1) - 0.5 for size in truth.shape]
    passes = np.histogramdd((np.floor(day), rows, columns), edges)[0]
    radius = rng.uniform(1.2, 2.5)
    gain = 1 - np.exp(-rng.uniform(0.6, 2) * gaussian_filter(passes, (0, radius, radius)) - 0.03)
    noise = gaussian_filter(rng.standard_normal(truth.shape), (0, radius, radius))
    observed = truth + noise * (rng.uniform(0.005, 0.025) / noise.std())
    maps = [observed[0]]
    for today, weight in zip(observed[1:], gain[1:], strict=True):
        maps.append(maps[-1] + weight * (today - maps[-1]))
    return thin_maps(window.copy(data={name: np.stack(maps, dtype=np.float32)}), start, rng)


EMULATORS = {
    None: thin_maps,
    "tracks": emulate_tracks,
    "drifters": emulate_drifters,
    "real-time": emulate_real_time,
}


def _draw_choice[Key](probabilities: dict[Key, float], rng: np.random.Generator) -> Key:
    return list(probabilities)[rng.choice(len(probabilities), p=list(probabilities.values()))]


def _get_height_name(window: xr.Dataset, emulated: str) -> str:
    if not (name := detect_variable_set(window).height):
        raise GeoDinoError(f"emulate={emulated!r} needs maps of height, and these have velocities.")
    return name


def _draw_passes(window: xr.Dataset, day_count: float, rng: np.random.Generator) -> np.ndarray:
    """Return the (day, latitude, longitude) of points on straight passes, each (pass, point)."""
    y, x = window.latitude.values, window.longitude.values
    width = np.ptp(x) + np.ptp(y)  # slanting passes also enter from the sides
    rate = rng.uniform(*_SATELLITE_COUNTS) * _PASSES_PER_DEGREE_AND_DAY * width
    shape = max(round(rate * day_count), 1), 1
    slant = np.tan(np.radians(rng.uniform(12, 36, shape))) * rng.choice([-1, 1], shape)
    latitude = np.arange(y[0], y[-1], _TRACK_SPACING_DEGREES * np.cos(np.radians(y.mean())))
    longitude = x.mean() + width * rng.uniform(-0.5, 0.5, shape) + slant * (latitude - y.mean())
    return np.stack(np.broadcast_arrays(rng.uniform(0, day_count, shape), latitude, longitude))


def _find_indices(
    window: xr.Dataset, latitude: np.ndarray, longitude: np.ndarray
) -> list[np.ndarray]:
    """Return fractional rows and columns, or -1 outside the window."""
    pairs = (latitude, window.latitude.values), (longitude, window.longitude.values)
    return [np.interp(values, axis, np.arange(len(axis)), -1, -1) for values, axis in pairs]


def _sample_maps(
    window: xr.Dataset, name: str, day: np.ndarray, latitude: np.ndarray, longitude: np.ndarray
) -> np.ndarray:
    """Interpolate linearly; `day` counts from the first map. NaN on land and outside."""
    days = (window.time.values - window.time.values[0]) / DAY.asm8
    indices = (
        np.interp(day, days, np.arange(len(days))),
        *_find_indices(window, latitude, longitude),
    )
    return map_coordinates(window[name].values, indices, order=1, cval=np.nan)


def _replace_past(
    window: xr.Dataset,
    start: pd.Timestamp,
    values: dict[str, np.ndarray],
    day: np.ndarray,
    latitude: np.ndarray,
    longitude: np.ndarray,
) -> WindowPair:
    past, future = split_window(window, start)
    time = window.time.values[0] + day * DAY.asm8
    columns = values | {"time": time, "latitude": latitude, "longitude": longitude}
    kept = np.isfinite(sum(values.values()))
    points = {f"obs_{name}": ("obs", column[kept]) for name, column in columns.items()}
    return WindowPair(xr.Dataset(points, past.coords), future)
