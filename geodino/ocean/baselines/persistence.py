"""The persistence baseline: the latest map, with its gaps interpolated, at every lead."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import griddata
from scipy.spatial import QhullError

from geodino.errors import GeoDinoError
from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.geo.variables import detect_variable_set


class InterpolatedPersistence:
    """SciPy's cubic `griddata` on the latest map, with the nearest value beyond its hull."""

    fingerprint = "persistence"

    def __call__(self, window: xr.Dataset, days: int) -> xr.Dataset:
        names = list(detect_variable_set(window).observed)
        if names[0] not in window:
            raise GeoDinoError("Persistence needs maps, not points; choose another method.")
        maps = window[names].to_dataarray().transpose("time", "latitude", "longitude", ...).values
        latest = next((day for day in maps[::-1] if np.isfinite(day).all(-1).any()), maps[-1])
        filled = _fill_gaps(
            latest, window.sea.values, window.latitude.values, window.longitude.values
        )
        axes = {name: window[name].values for name in ("latitude", "longitude")}
        start = xr.Dataset({n: (tuple(axes), filled[..., i]) for i, n in enumerate(names)}, axes)
        time = pd.date_range(window.time.values[-1], periods=days + 1, unit="ns")
        return add_geostrophic_velocities(start).expand_dims(time=time).copy(deep=True)


def _fill_gaps(
    values: np.ndarray, sea: np.ndarray, latitude: np.ndarray, longitude: np.ndarray
) -> np.ndarray:
    """Fill every sea cell of `values`, (latitude, longitude, variable), if any is finite."""
    x = longitude * np.cos(np.radians(latitude.mean()))
    positions = np.stack(np.meshgrid(latitude, x, indexing="ij"), axis=-1)
    values = np.where(sea[..., None], values, np.nan)
    observed = np.isfinite(values).all(axis=-1)
    for method in ("cubic", "nearest"):
        gaps = sea & ~np.isfinite(values).all(axis=-1)
        if observed.any() and gaps.any():
            try:
                values[gaps] = griddata(
                    positions[observed], values[observed], positions[gaps], method
                )
            except QhullError:  # too few axes, or all on one line, to triangulate
                continue
    return values
