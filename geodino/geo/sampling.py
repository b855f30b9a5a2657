"""Thinning observations to a density, in patterns that imitate real observing systems."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.coastline import add_sea_mask
from geodino.geo.variables import ATTRIBUTES

MAX_CELL_DAYS = 500_000_000

# Positions are whole ticks, so that a draw ignores rounding. Common grids fall on ticks exactly.
_TICKS_PER_DEGREE = 960
_TRACK_WIDTH = _TICKS_PER_DEGREE // 4
_TRACK_COUNT = 360 * _TICKS_PER_DEGREE // _TRACK_WIDTH
_SECONDS_PER_DAY = 86_400
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def sparsify_observations(
    observations: xr.Dataset, density: float, sampling: str = "random", seed: int = 0
) -> xr.Dataset:
    """Keep a fraction of each day's sea cells and points.

    A draw depends only on the seed, the time and the position, and what is kept at one density is
    kept at every higher one.

    Args:
        observations: A canonical Dataset.
        density: The fraction to keep, in (0, 1].
        sampling: A key of `SAMPLINGS`.
        seed: Selects the draw.

    Returns:
        The thinned Dataset. Maps gain a `sea` coordinate, which is computed before thinning.
    """
    check_sampling(density, sampling)
    if "latitude" in observations.dims:
        _check_fits_memory(observations)
        observations = add_sea_mask(observations)
    if density == 1:
        return observations

    def is_kept(time: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        second = np.asarray(time).astype("datetime64[s]").astype(np.int64)
        x = _convert_to_ticks(longitude) % (360 * _TICKS_PER_DEGREE)
        return SAMPLINGS[sampling](seed % 2**63, second, _convert_to_ticks(latitude), x) < density

    if names := [name for name in ATTRIBUTES if name in observations]:
        cells = observations.latitude.values[:, None], observations.longitude.values
        days = [is_kept(day, *cells) for day in observations.time.values]
        mask = np.stack(days)
        variables = {name: observations.variables[name] for name in names}
        observations = observations.assign(
            {name: v.copy(data=np.where(mask, v.values, np.nan)) for name, v in variables.items()}
        )
    if "obs" in observations.dims:
        points = (observations[f"obs_{name}"].values for name in ("time", "latitude", "longitude"))
        observations = observations.isel(obs=is_kept(*points))
    return observations


def check_sampling(density: float, sampling: str = "random") -> None:
    """Raise `GeoDinoError` unless `density` is in (0, 1] and `sampling` is known."""
    if not 0 < density <= 1:
        raise GeoDinoError(
            f"The density is {density:g}; give the fraction of observations to keep, "
            "above 0 and at most 1."
        )
    if sampling not in SAMPLINGS:
        raise GeoDinoError(f"Unknown sampling {sampling!r}; choose from {', '.join(SAMPLINGS)}.")


def _check_fits_memory(maps: xr.Dataset) -> None:
    size = maps.time.size * maps.latitude.size * maps.longitude.size
    if size > MAX_CELL_DAYS:
        raise GeoDinoError(
            f"Thinning would load {size:,} cell-days and the limit is {MAX_CELL_DAYS:,}; "
            "select a region and dates first, or give the density to `forecast`."
        )


def _draw_random(seed: int, second: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    return _hash_to_uniform(seed, second, y, x)


def _draw_fixed(seed: int, second: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    return _hash_to_uniform(seed, y, x)


def _draw_tracks(seed: int, second: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Ascending and descending passes, spread evenly by the golden ratio and moved each day."""
    draws = []
    for heading in (1, -1):
        track = (x + heading * (y // 2)) // _TRACK_WIDTH % _TRACK_COUNT
        phase = _hash_to_uniform(seed, second // _SECONDS_PER_DAY, heading)
        draws.append((phase + track * _GOLDEN_RATIO) % 1)
    return 1 - (1 - np.minimum(*draws)) ** 2  # the lesser of two draws, made uniform again


SAMPLINGS: dict[str, Callable[..., np.ndarray]] = {
    "random": _draw_random,
    "fixed": _draw_fixed,
    "tracks": _draw_tracks,
}


def _convert_to_ticks(degrees: np.ndarray) -> np.ndarray:
    return np.rint(degrees.astype(float) * _TICKS_PER_DEGREE).astype(np.int64)


def _hash_to_uniform(*keys: int | np.ndarray) -> np.ndarray:
    """Return numbers in [0, 1) that depend only on the integer keys: SplitMix64, used as a hash."""
    state = np.zeros(1, np.uint64)
    for key in keys:
        state = state + (np.atleast_1d(key).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15))
        state ^= state >> 30
        state *= np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> 27
        state *= np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return (state >> 11).view(np.int64) * 2.0**-53
