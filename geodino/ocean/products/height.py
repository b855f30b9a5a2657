"""The sea surface height whose contours are a forecast's streamlines, and those contours."""

import numpy as np
import shapely
import xarray as xr
from contourpy import contour_generator

from geodino.errors import GeoDinoError
from geodino.geo.earth import EARTH_ROTATION, EQUATORIAL_LATITUDE, GRAVITY, METRES_PER_DEGREE
from geodino.ocean.products.ensemble import (
    MAP_DIMS,
    check_forecast,
    compute_ensemble_mean,
    get_variable_set,
)

_FRONT_LEVEL_BINS = 40


def compute_height(forecast: xr.Dataset) -> xr.DataArray:
    """Return the mean forecast's height in m, on (time, latitude, longitude).

    A forecast of velocities alone gets the height whose geostrophic current is nearest to them by
    least squares, with a mean of 0. It is NaN within 5° of the equator.
    """
    forecast = check_forecast(forecast)
    names = get_variable_set(forecast)
    unused = [names.east, names.north] if names.height else []
    maps = compute_ensemble_mean(forecast.drop_vars(unused)).transpose(*MAP_DIMS)
    if names.height:
        return maps[names.height].load()
    grid = maps.latitude.values.astype(float), maps.longitude.values.astype(float)
    days = zip(maps[names.east].values, maps[names.north].values, strict=True)
    height = np.stack([_integrate_velocities(east, north, *grid) for east, north in days])
    return xr.DataArray(height, maps[names.east].coords, MAP_DIMS, "height", {"units": "m"})


def choose_front_level(height: xr.DataArray) -> float:
    """Return the height in m of the contour that follows the strongest jet on the first day."""
    values = height.values[0]
    north_slope, east_slope = np.gradient(values, height.latitude.values, height.longitude.values)
    east_slope /= np.cos(np.radians(height.latitude.values))[:, None]
    energy = east_slope**2 + north_slope**2
    is_valid = np.isfinite(energy + values)
    totals, edges = np.histogram(values[is_valid], _FRONT_LEVEL_BINS, weights=energy[is_valid])
    return round(float(edges[totals.argmax() :][:2].mean()), 3)


def trace_front(height: xr.DataArray, level: float) -> list[shapely.LineString | None]:
    """Trace the longest contour at `level` m on each day; None on a day that has none."""
    fronts = []
    for values in height.values:
        lines = contour_generator(height.longitude, height.latitude, values).lines(level)
        fronts.append(max(map(shapely.LineString, lines), key=shapely.length, default=None))
    if not any(fronts):
        raise GeoDinoError(
            f"No contour has front={level:g} m; give a height from {float(height.min()):.2f} to "
            f"{float(height.max()):.2f}, or auto."
        )
    return fronts


def _integrate_velocities(
    east: np.ndarray, north: np.ndarray, latitude: np.ndarray, longitude: np.ndarray
) -> np.ndarray:
    """Solve the Poisson equation of the height, with the slope given at the edges and 0 on land.

    A Fourier transform of the mirrored parallels leaves a tridiagonal system for each wavenumber.
    """
    is_sea = np.isfinite(east + north) & (abs(latitude) >= EQUATORIAL_LATITUDE)[:, None]
    angle = np.radians(latitude)[:, None]
    slope_per_speed = 2 * EARTH_ROTATION * np.sin(angle) / GRAVITY
    cell_height = np.diff(latitude).mean() * METRES_PER_DEGREE
    cell_width = np.diff(longitude).mean() * METRES_PER_DEGREE * np.cos(angle).clip(min=1e-3)
    east_slope = np.where(is_sea, slope_per_speed * north, 0)
    north_slope = np.where(is_sea, -slope_per_speed * east, 0)
    face_width = (cell_width[1:] + cell_width[:-1]) / 2
    east_flux = (east_slope[:, 1:] + east_slope[:, :-1]) / 2 * cell_height
    north_flux = (north_slope[1:] + north_slope[:-1]) / 2 * face_width
    divergence = np.diff(east_flux, axis=1, prepend=0, append=0)
    divergence += np.diff(north_flux, axis=0, prepend=0, append=0)

    coupling = np.pad(face_width / cell_height, [(1, 1), (0, 0)])
    eigenvalues = 2 - 2 * np.cos(np.pi * np.arange(longitude.size + 1) / longitude.size)
    diagonal = -coupling[1:] - coupling[:-1] - cell_height / cell_width * eigenvalues
    diagonal[0, 0] -= 1  # fixes the arbitrary constant
    spectrum = np.fft.rfft(np.hstack([divergence, divergence[:, ::-1]]))
    for row in range(1, latitude.size):  # the Thomas algorithm, for all wavenumbers at once
        factor = coupling[row] / diagonal[row - 1]
        diagonal[row] -= factor * coupling[row]
        spectrum[row] -= factor * spectrum[row - 1]
    spectrum[-1] /= diagonal[-1]
    for row in reversed(range(latitude.size - 1)):
        spectrum[row] = (spectrum[row] - coupling[row + 1] * spectrum[row + 1]) / diagonal[row]
    height = np.fft.irfft(spectrum)[:, : longitude.size]
    return np.where(is_sea, height - height[is_sea].sum() / max(is_sea.sum(), 1), np.nan)
