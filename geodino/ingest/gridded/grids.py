"""The grids that maps come on, and the even axes that they are all interpolated to."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from geodino.geo.coastline import is_land
from geodino.geo.regions import wrap_longitude
from geodino.geo.regridding import MAX_JITTER_CELLS, Axis, Stencil, unwrap_longitude
from geodino.ingest.limits import MAX_CELLS, check_size

log = logging.getLogger(__name__)

Directions = tuple[np.ndarray, np.ndarray]
"""Unit vectors along a grid's x and y lines, as east + 1j * north."""

_MAX_RUN_GAP = 100  # cells; across a wider gap, such as a file's seam, two reads are made
_EDGE_TOLERANCE_CELLS = 0.1


@dataclass(frozen=True, eq=False)
class Footprint:
    """The block of a grid that is needed to interpolate to some positions.

    Attributes:
        runs: For each of the grid's two dimensions, the slices that make up the block.
        stencils: For each dimension, indices into the block and their weights.
        directions: The directions of the grid's lines at the positions.
        is_land: Where the coastline has land, in the shape of the block.
    """

    runs: Sequence[list[slice]]
    stencils: Sequence[Stencil]
    directions: Directions
    is_land: np.ndarray

    def crop_array(self, array: np.ndarray) -> np.ndarray:
        """Return the block of a 2-D array on the whole grid."""
        return array[np.ix_(*map(_list_indices, self.runs))]


class Grid:
    """The positions of a map's cells.

    Attributes:
        dims: The names of its two dimensions.
        axes: Its latitudes and longitudes; for a curvilinear grid, even axes that span it.
        latitude: The cells' degrees north, in a shape that broadcasts to the grid's.
        longitude: The cells' degrees east, likewise. Both are NaN for cells without a position.
    """

    dims: tuple[Hashable, ...]
    axes: tuple[Axis, Axis]
    latitude: np.ndarray
    longitude: np.ndarray
    _latest: tuple[np.ndarray, np.ndarray, Footprint | None] | None = None

    @cached_property
    def key(self) -> tuple[float, ...]:
        """Equal for grids with the same cells, however they are laid out."""
        return tuple(round(x, 3) for a in self.axes for x in (*a.degrees[[0, -1]], len(a.degrees)))

    @property
    def cell_area(self) -> float:
        """In square degrees."""
        return self.axes[0].spacing * self.axes[1].spacing

    def get_footprint(self, latitude: np.ndarray, longitude: np.ndarray) -> Footprint | None:
        """Return the footprint of positions that broadcast together; None if all are outside.

        The latest is kept, since each day and variable of a window has the same one.
        """
        latest = self._latest
        if not latest or not all(map(np.array_equal, latest[:2], (latitude, longitude))):
            footprint = self._compute_footprint(latitude, longitude)
            latest = self._latest = latitude.copy(), longitude.copy(), footprint
        return latest[2]

    def _compute_footprint(self, latitude: np.ndarray, longitude: np.ndarray) -> Footprint | None:
        stencils, directions = self._compute_stencils(latitude, longitude)
        if not all(any(weight.any() for _, weight in stencil) for stencil in stencils):
            return None
        runs, block_stencils = zip(*map(_split_into_runs, stencils), strict=True)
        cells = np.ix_(*map(_list_indices, runs))
        positions = (
            np.nan_to_num(degrees[cells])
            for degrees in np.broadcast_arrays(self.latitude, self.longitude)
        )
        return Footprint(runs, block_stencils, directions, is_land(*positions))

    def _compute_stencils(
        self, latitude: np.ndarray, longitude: np.ndarray
    ) -> tuple[Sequence[Stencil], Directions]:
        raise NotImplementedError


class RegularGrid(Grid):
    """A latitude axis by a longitude axis. `x_direction` is that of the model's x lines."""

    def __init__(
        self, dims: tuple, latitude: np.ndarray, longitude: np.ndarray, x_direction: complex = 1
    ) -> None:
        self.dims, self.latitude, self.longitude = dims, latitude[:, None], longitude[None]
        self.axes = Axis(latitude, is_circular=False), Axis(longitude, is_circular=True)
        self._directions = np.array(x_direction, complex), np.array(1j * x_direction)

    def _compute_stencils(
        self, latitude: np.ndarray, longitude: np.ndarray
    ) -> tuple[Sequence[Stencil], Directions]:
        stencils = self.axes[0].compute_stencil(latitude), self.axes[1].compute_stencil(longitude)
        return stencils, self._directions


class CurvilinearGrid(Grid):
    """Latitudes and longitudes on (y, x). `x_sign` is -1 if x decreases with its index."""

    def __init__(
        self, dims: tuple, latitude: np.ndarray, longitude: np.ndarray, x_sign: int
    ) -> None:
        self.dims, self.latitude, self.longitude, self._x_sign = dims, latitude, longitude, x_sign
        self.axes = _span_evenly(latitude, False), _span_evenly(longitude, True)

    @cached_property
    def _search_index(self) -> tuple[np.ndarray, np.ndarray, "scipy.spatial.KDTree"]:
        """The nodes as unit vectors, the flat indices of those with a position, and their tree."""
        nodes = to_unit_vectors(self.latitude, self.longitude)
        indices = np.flatnonzero(np.isfinite(self.latitude))
        return (
            nodes,
            indices,
            scipy.spatial.KDTree(nodes.reshape(-1, 3)[indices], balanced_tree=False),
        )

    def _compute_stencils(
        self, latitude: np.ndarray, longitude: np.ndarray
    ) -> tuple[Sequence[Stencil], Directions]:
        """From the nearest node, one linear step along the grid's lines reaches each position."""
        nodes, indices, tree = self._search_index
        latitude, longitude = np.broadcast_arrays(latitude, longitude)
        targets = to_unit_vectors(latitude, longitude)
        # A bound speeds up the search from far outside; no cell is this many typical ones wide.
        bound = 10 * np.radians(max(axis.spacing for axis in self.axes))
        nearest = tree.query(targets, distance_upper_bound=bound)[1]
        node = np.unravel_index(indices[nearest % indices.size], self.latitude.shape)
        angle = np.radians(longitude)
        east = np.stack([-np.sin(angle), np.cos(angle), np.zeros_like(angle)], axis=-1)
        basis = east + 1j * np.cross(targets, east)
        y_line, x_line = ((_compute_line(nodes, node, axis) * basis).sum(-1) for axis in (0, 1))
        offset = ((targets - nodes[node]) * basis).sum(-1)
        with np.errstate(invalid="ignore", divide="ignore"):
            area = (x_line.conj() * y_line).imag
            steps = (x_line.conj() * offset).imag / area, (offset.conj() * y_line).imag / area
            x_direction = self._x_sign * x_line / abs(x_line)
            y_direction = self._x_sign * np.sign(area) * y_line / abs(y_line)  # right-handed
        stencils = []
        for start, step, size in zip(node, steps, self.latitude.shape, strict=True):
            index = np.nan_to_num(start + step).clip(0, size - 1)
            is_inside = (abs(step) <= 1) & (abs(start + step - index) < _EDGE_TOLERANCE_CELLS)
            is_inside &= nearest < indices.size
            lower = np.minimum(index, size - 2).astype(int)
            fraction = index - lower
            stencils.append(
                [(lower, is_inside * (1 - fraction)), (lower + 1, is_inside * fraction)]
            )
        return stencils, (x_direction, y_direction)


def build_common_axes(
    eastward_grids: Sequence[Grid], northward_grids: Sequence[Grid]
) -> tuple[np.ndarray, np.ndarray]:
    """Build even axes that extend the finest grid over all of them.

    Args:
        eastward_grids: The grids of the eastward velocity or the height, best last.
        northward_grids: Those of the northward velocity or the height. On a staggered grid, the
            cells' centres have the latitudes of the first and the longitudes of the second.

    Returns:
        Ascending latitudes and continuous, ascending longitudes, in degrees.
    """
    axes = []
    for number, all_grids in enumerate((eastward_grids, northward_grids)):
        grids = list({grid.key: grid for grid in all_grids}.values())
        finest = min(reversed(grids), key=lambda grid: round(grid.cell_area, 6))
        degrees = np.concatenate([grid.axes[number].degrees for grid in grids])
        axes.append(_extend_axis(finest.axes[number], degrees))
    latitude, longitude = axes
    check_size(len(latitude) * len(longitude), MAX_CELLS, "cells")
    spacing = f"{latitude[1] - latitude[0]:.4g}° x {longitude[1] - longitude[0]:.4g}°"
    if len(grids) > 1:
        log.warning("The maps are on %d grids; all go onto the finest, %s.", len(grids), spacing)
    elif isinstance(finest, CurvilinearGrid):
        log.warning("The curvilinear grid is resampled to an even one of %s.", spacing)
    elif not all(axis.is_even for axis in finest.axes):
        log.warning("The unevenly spaced grid is resampled to an even one of %s.", spacing)
    return latitude, longitude


def to_unit_vectors(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Convert degrees of equal shapes to Cartesian unit vectors, shape (..., 3)."""
    y, x = np.radians(latitude, dtype=float), np.radians(longitude, dtype=float)
    return np.stack([np.cos(y) * np.cos(x), np.cos(y) * np.sin(x), np.sin(y)], axis=-1)


def _compute_line(nodes: np.ndarray, node: tuple[np.ndarray, ...], axis: int) -> np.ndarray:
    """Compute the step per index along `axis`: centred, or one-sided beside a missing node."""
    ends, step_count = [], 0
    for step in (-1, 1):
        index = list(node)
        index[axis] = (node[axis] + step).clip(0, nodes.shape[axis] - 1)
        neighbour = nodes[tuple(index)]
        exists = np.isfinite(neighbour[..., :1]) & (index[axis] != node[axis])[..., None]
        ends.append(np.where(exists, neighbour, nodes[node]))
        step_count = step_count + exists.astype(int)
    return (ends[1] - ends[0]) / np.maximum(step_count, 1)


def _list_indices(runs: list[slice]) -> np.ndarray:
    return np.concatenate([np.arange(run.start, run.stop) for run in runs])


def _split_into_runs(stencil: Stencil) -> tuple[list[slice], Stencil]:
    """Return slices that cover a stencil, and the stencil with its indices into those."""
    used = np.unique(np.concatenate([index[weight > 0] for index, weight in stencil]))
    groups = np.split(used, np.flatnonzero(np.diff(used) > _MAX_RUN_GAP) + 1)
    runs = [slice(int(group[0]), int(group[-1]) + 1) for group in groups]
    read = _list_indices(runs)
    return runs, [(np.searchsorted(read[:-1], index), weight) for index, weight in stencil]


def _span_evenly(degrees: np.ndarray, is_circular: bool) -> Axis:
    steps = [np.nanmedian(abs(wrap_longitude(np.diff(degrees, axis=axis)))) for axis in (0, 1)]
    spacing = float(f"{np.linalg.norm(steps):.2g}")
    degrees = degrees[np.isfinite(degrees)]
    if is_circular:
        degrees, spacing = unwrap_longitude(degrees), 360 / round(360 / spacing)
    first, last = np.ceil(degrees.min() / spacing), np.floor(degrees.max() / spacing)
    return Axis(np.arange(first, last + 1) * spacing, is_circular)


def _extend_axis(axis: Axis, degrees: np.ndarray) -> np.ndarray:
    origin, spacing = axis.degrees[0], axis.spacing
    degrees = unwrap_longitude(degrees) if axis.is_circular else degrees
    first = np.ceil((degrees.min() - origin) / spacing - MAX_JITTER_CELLS)
    last = np.floor((degrees.max() - origin) / spacing + MAX_JITTER_CELLS)
    even = origin + spacing * np.arange(first, last + 1)
    if len(even) == len(axis.degrees) and abs(even - axis.degrees).max() < 1e-3 * spacing:
        return axis.degrees  # to the last digit, so that a forecast aligns with its input
    return even
