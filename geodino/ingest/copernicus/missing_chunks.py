"""Distinguish a missing chunk from land and ice.

A chunk that the store fails to serve arrives as NaN, just as one that is all land or ice does. So
an empty chunk counts as missing only where other data or the coastline shows open water.
"""

import numpy as np
import xarray as xr
from scipy.ndimage import minimum_filter

from geodino.errors import GeoDinoError
from geodino.geo.coastline import is_near_land

ICE_FREE_LATITUDES = (-53, 43)
COAST_CELLS = 2  # variables, and days, disagree on the coast by this much
OPEN_SEA_DEGREES = 2  # further from a shore than an enclosed sea reaches, or ice grows in a day


def check_missing_chunks(maps: xr.Dataset) -> None:
    """Raise for a chunk that is wrongly empty. `chunk_row` and `chunk_column` label the cells."""
    valid = maps.notnull().to_dataarray().transpose("variable", "time", "latitude", "longitude")
    expected = _find_expected_cells(valid.any("variable"))
    lost = _reduce_by_chunk(expected, maps) & ~_reduce_by_chunk(valid.values, maps)
    if lost.any():
        variable, day, _, _ = np.argwhere(lost)[0]
        raise GeoDinoError(
            f"Copernicus delivered {list(maps)[variable]} of {maps.indexes['time'][day]:%Y-%m-%d} "
            "with a missing chunk over the sea, so that batch was not stored; try later."
        )
    if (empty := ~valid.any(["latitude", "longitude"]).all("variable").values).any():
        raise GeoDinoError(
            f"Copernicus delivered an empty map for {maps.indexes['time'][empty][0]:%Y-%m-%d}; "
            "if the box is not all land or ice, try later."
        )


def _find_expected_cells(measured: xr.DataArray) -> np.ndarray:
    """Return the cells (time, latitude, longitude) that must have a value in every variable."""
    latitude, longitude = measured.latitude.values, measured.longitude.values
    ice_free = ((ICE_FREE_LATITUDES[0] < latitude) & (latitude < ICE_FREE_LATITUDES[1]))[:, None]
    on_same_day = measured.values
    on_adjacent_day = np.zeros_like(on_same_day)
    on_adjacent_day[1:] |= on_same_day[:-1]
    on_adjacent_day[:-1] |= on_same_day[1:]
    step = np.diff(latitude).min(initial=OPEN_SEA_DEGREES)
    open_sea = on_adjacent_day | (ice_free & ~is_near_land(latitude, longitude))
    return _erode_mask(
        on_same_day | (ice_free & on_same_day.any(axis=0)), COAST_CELLS
    ) | _erode_mask(open_sea, round(OPEN_SEA_DEGREES / step))


def _erode_mask(cells: np.ndarray, width: int) -> np.ndarray:
    return minimum_filter(cells, 2 * width + 1, mode="constant", axes=(-2, -1))


def _reduce_by_chunk(cells: np.ndarray, maps: xr.Dataset) -> np.ndarray:
    """Return whether any cell is set, in each chunk of the last two axes."""
    for axis, labels in ((-2, maps.chunk_row.values), (-1, maps.chunk_column.values)):
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        cells = np.logical_or.reduceat(cells, starts, axis=axis)
    return cells
