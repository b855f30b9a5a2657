"""Blending the forecasts of overlapping tiles, in memory or, when large, on disk."""

import math
import shutil
import tempfile
import weakref
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geodino.geo.regions import Box, wrap_longitude
from geodino.ocean.inference.tiling import compute_blend_weights
from geodino.runtime.datasets import CHUNK_CELLS

MAX_VARIABLE_BYTES_IN_MEMORY = 200e6
_TOLERANCE_DEGREES = 1e-3
_MIN_SPREAD = 1e-5  # m/s or m; below it, members differ only by rounding


class TileBlender:
    """The weighted mean of the tiles added so far, on one grid. Cells of no tile are NaN."""

    def __init__(self, latitude: np.ndarray, longitude: np.ndarray) -> None:
        self.latitude, self.longitude = latitude, longitude
        self.weights = np.zeros((latitude.size, longitude.size))
        self.sea = np.zeros(self.weights.shape, bool)
        self.buffers: dict[str, tuple[tuple, Any]] = {}  # dimensions, and a NumPy or Zarr array

    def add_tile(self, tile: Box, maps: xr.Dataset) -> None:
        """Blend in `maps`, which cover `tile` and `BLEND_DEGREES` around it."""
        maps = maps.transpose(..., "latitude", "longitude")
        rows = _find_indices(maps.latitude.values, self.latitude)
        columns = _find_indices(maps.longitude.values, self.longitude)
        maps = maps.isel(latitude=rows >= 0, longitude=columns >= 0)
        rows, columns = rows[rows >= 0], columns[columns >= 0]
        # At the edge of a global grid, a tile's overlap wraps around to the opposite edge.
        for run in np.split(np.arange(columns.size), np.flatnonzero(np.diff(columns) != 1) + 1):
            cells = np.s_[..., rows[0] : rows[-1] + 1, columns[run[0]] : columns[run[-1]] + 1]
            self._blend_block(tile, maps.isel(longitude=slice(run[0], run[-1] + 1)), cells)

    def to_dataset(self) -> xr.Dataset:
        """Return the blended maps. Variables that are on disk become dask arrays."""
        return xr.Dataset(
            {name: (dims, _wrap_buffer(buffer)) for name, (dims, buffer) in self.buffers.items()}
        ).assign_coords(
            latitude=self.latitude,
            longitude=self.longitude,
            sea=(("latitude", "longitude"), self.sea),
        )

    def _blend_block(self, tile: Box, maps: xr.Dataset, cells: tuple) -> None:
        weights = compute_blend_weights(tile, maps.latitude.values, maps.longitude.values)
        on_seam = self.weights[cells] > 0
        self.weights[cells] += weights
        fraction = (weights[on_seam] / self.weights[cells][on_seam]).astype(np.float32)
        self.sea[cells] |= maps.sea.values
        for name in map(str, maps.data_vars):
            if name not in self.buffers:
                shape = maps[name].shape[:-2] + self.sea.shape
                self.buffers[name] = maps[name].dims, _allocate_buffer(shape)
            buffer = self.buffers[name][1]
            old, new = buffer[cells], maps[name].values
            seam_values = blend_values(
                old[..., on_seam], new[..., on_seam], fraction, "member" in maps[name].dims
            )
            old[...] = new
            old[..., on_seam] = seam_values
            buffer[cells] = old


def blend_values(
    first: np.ndarray, second: np.ndarray, fraction: np.ndarray, is_ensemble: bool
) -> np.ndarray:
    """Return the weighted mean of two forecasts, or either one where the other is NaN.

    Args:
        first: Values of shape ([member,] ...).
        second: Values of the same shape.
        fraction: The weight of `second`, in [0, 1], broadcastable to that shape.
        is_ensemble: Whether axis 0 is the member. Averaging independent members would shrink
            their spread, so it is restored to the weighted mean of the two spreads.
    """
    blend = first + fraction * (second - first)
    if is_ensemble:
        spread = (1 - fraction) * first.std(axis=0) + fraction * second.std(axis=0)
        gain = spread / blend.std(axis=0).clip(min=_MIN_SPREAD)
        blend += (gain - 1) * (blend - blend.mean(axis=0)) * (spread > _MIN_SPREAD)
    return np.where(np.isnan(blend), np.fmax(first, second), blend)


def _find_indices(degrees: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Return the index of each angle on an ascending axis, modulo 360°, or -1 if it has none."""
    wrapped = wrap_longitude(degrees, axis[0] - _TOLERANCE_DEGREES)
    return pd.Index(axis).get_indexer(wrapped, method="nearest", tolerance=_TOLERANCE_DEGREES)


def _allocate_buffer(shape: tuple[int, ...]) -> Any:
    """Return a float32 array of NaN. A large one is a temporary Zarr array, deleted with it."""
    if math.prod(shape) * np.dtype(np.float32).itemsize <= MAX_VARIABLE_BYTES_IN_MEMORY:
        return np.full(shape, np.nan, np.float32)

    import zarr

    directory = tempfile.mkdtemp(prefix="geodino-")
    chunks = (*[1] * (len(shape) - 3), shape[-3], CHUNK_CELLS, CHUNK_CELLS)
    buffer = zarr.create_array(
        directory, shape=shape, chunks=chunks, dtype="float32", fill_value=np.nan, compressors=None
    )
    weakref.finalize(buffer, shutil.rmtree, directory, ignore_errors=True)
    return buffer


def _wrap_buffer(buffer: Any) -> Any:
    if isinstance(buffer, np.ndarray):
        return buffer

    import dask.array

    return dask.array.from_array(buffer, buffer.chunks, name=False)
