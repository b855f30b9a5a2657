"""Optimal interpolation of altimeter tracks: the baseline that needs no maps.

The covariance is that of the 2021a SSH mapping challenge's baseline,
exp(-(Δλ/Lx)² - (Δφ/Ly)² - (Δt/Lt)²), plus noise² on the diagonal. It forecasts by being
evaluated at later times. Unlike that baseline it relaxes to the window's mean and not to zero,
which removes the seasonal steric signal from its error.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import scipy.linalg
import xarray as xr
from scipy.spatial.distance import cdist

from geodino.errors import GeoDinoError
from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.ocean.evaluation.truth import AXES, split_by_source

BIN_DEGREES = 0.3  # about five 1 Hz points are averaged, as in the challenge
BIN_DAYS = 1 / 24
PATCH_DEGREES = 5.0
HALO_SCALES = 2.5
MAX_EXPONENT = 50  # excludes subnormal numbers, which slow the linear algebra many times over
DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class OptimalInterpolation:
    """A forecaster. `pipelines/track_skill.py --tune` fitted the defaults in the Gulf Stream."""

    zonal_scale_degrees: float = 1.29
    meridional_scale_degrees: float = 0.85
    time_scale_days: float = 21.7
    noise: float = 0.78  # as a fraction of the signal's standard deviation

    @property
    def fingerprint(self) -> str:
        return repr(self)

    def __call__(self, window: xr.Dataset, days: int) -> xr.Dataset:
        return add_geostrophic_velocities(self.forecast_heights(window, days))

    def forecast_heights(self, window: xr.Dataset, days: int) -> xr.Dataset:
        """Return sea level in metres at leads 0 to `days`, solved patch by patch with a halo."""
        tracks = split_by_source(window).get("tracks")
        if tracks is None:
            raise GeoDinoError(
                "Optimal interpolation needs altimeter tracks; choose another method."
            )
        [name] = tracks
        start = window.time.values[-1]
        points = _average_along_track(tracks[name], start)
        mean = points.height.mean()
        scales = [self.time_scale_days, self.meridional_scale_degrees, self.zonal_scale_degrees]
        positions = (points[list(AXES)] / scales).to_numpy()
        axes = np.arange(days + 1), window.latitude.values, window.longitude.values
        t, y, x = (axis / scale for axis, scale in zip(axes, scales, strict=True))
        maps = np.full((t.size, y.size, x.size), mean, np.float32)
        for rows, columns in product(_split_patches(axes[1]), _split_patches(axes[2])):
            near = _is_within_halo(positions[:, 1], y[rows]) & _is_within_halo(
                positions[:, 2], x[columns]
            )
            if near.any():
                patch = t, y[rows], x[columns]
                maps[:, rows, columns] += self._solve_patch(
                    positions[near], points.height.to_numpy()[near] - mean, patch
                )
        coords = dict(zip(AXES, (start + axes[0] * DAY, *axes[1:]), strict=True))
        return xr.Dataset({name: (AXES, maps)}, coords).where(window.sea)

    def _solve_patch(
        self, positions: np.ndarray, anomalies: np.ndarray, patch: tuple[np.ndarray, ...]
    ) -> np.ndarray:
        """`positions` is (point, axis). It and the axes of `patch` are in units of the scales."""
        covariance = _evaluate_gaussian(cdist(positions, positions, "sqeuclidean"))
        covariance[np.diag_indices_from(covariance)] += self.noise**2
        factor = scipy.linalg.cho_factor(covariance.T, overwrite_a=True, check_finite=False)
        weights = scipy.linalg.cho_solve(factor, anomalies, check_finite=False)
        # A Gaussian is a product of one factor for each axis, so gridding is a matrix product.
        t, y, x = (
            _evaluate_gaussian(np.subtract.outer(axis, along) ** 2)
            for axis, along in zip(patch, positions.T, strict=True)
        )
        return ((t * weights)[:, None] * y) @ x.T


def _average_along_track(heights: xr.DataArray, start: np.datetime64) -> pd.DataFrame:
    """Return one row for each pass over each small cell, with `time` in days from the start."""
    points = heights.rename("height").to_dataframe()
    points["time"] = (heights.time.values - start) / DAY
    bins = points[list(AXES)] // [BIN_DAYS, BIN_DEGREES, BIN_DEGREES]
    return points.groupby([bins[axis].to_numpy() for axis in AXES]).mean()


def _split_patches(degrees: np.ndarray) -> list[slice]:
    _, offsets, sizes = np.unique(degrees // PATCH_DEGREES, return_index=True, return_counts=True)
    return [slice(start, start + size) for start, size in zip(offsets, sizes, strict=True)]


def _is_within_halo(positions: np.ndarray, axis: np.ndarray) -> np.ndarray:
    return (positions > axis[0] - HALO_SCALES) & (positions < axis[-1] + HALO_SCALES)


def _evaluate_gaussian(squared_distance: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(squared_distance, MAX_EXPONENT))
