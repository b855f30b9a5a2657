"""NaN-aware bilinear interpolation from grids in any order and longitude convention."""

import itertools

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import wrap_longitude

Stencil = list[tuple[np.ndarray, np.ndarray]]
"""Along one dimension: one or two pairs of source indices and their weights."""

COORDINATE_TOLERANCE = 1e-4  # degrees; exceeds the rounding error of float32
MAX_JITTER_CELLS = 0.12  # even coordinates are often stored to two decimals
_MIN_VALID_WEIGHT = 0.499  # one half, less rounding error
_MAX_GAP_RATIO = 1.5  # a gap this much wider than its neighbours is not interpolated across


class Axis:
    """A sorted 1-D coordinate without duplicates. Longitudes are made continuous.

    Attributes:
        degrees: The ascending coordinate values.
        indices: The index of each value in the original coordinate.
        spacing: The typical cell size in degrees.
        is_even: Whether every value is a whole number of cells from the first.
    """

    def __init__(self, degrees: np.ndarray, is_circular: bool) -> None:
        if np.unique(degrees).size < 2:
            raise GeoDinoError("The map is empty or only one cell wide; give at least 2 x 2 cells.")
        self.is_circular = is_circular
        degrees = unwrap_longitude(degrees) if is_circular else degrees.astype(float)
        order = np.argsort(degrees, kind="stable")
        is_distinct = np.diff(degrees[order], prepend=-np.inf) > COORDINATE_TOLERANCE
        self.indices, self.degrees = order[is_distinct], degrees[order][is_distinct]
        gaps, span = np.diff(self.degrees), np.ptp(self.degrees)
        median_gap = np.quantile(gaps, 0.5, method="lower")
        self.spacing = span / round(span / gaps[abs(gaps - median_gap) < 0.3 * median_gap].mean())
        cells = (self.degrees - self.degrees[0]) / self.spacing
        jitter = abs(cells - cells.round()).max()
        self.is_even = jitter < MAX_JITTER_CELLS
        # A position this close to a node takes the node's value.
        self.tolerance = COORDINATE_TOLERANCE + self.is_even * jitter * self.spacing

    def compute_stencil(self, positions: np.ndarray) -> Stencil:
        """Return linear weights for `positions` in degrees. They are 0 outside the axis."""
        degrees, indices = self.degrees, self.indices
        if self.is_circular:
            positions = wrap_longitude(positions, degrees[0] - self.tolerance)
            degrees, indices = np.append(degrees, degrees[0] + 360), np.append(indices, indices[0])
        gaps = np.diff(degrees)
        padded = np.pad(gaps, 1, mode="reflect")
        is_bridged = gaps < _MAX_GAP_RATIO * np.maximum(padded[:-2], padded[2:])
        lower = np.clip(np.searchsorted(degrees, positions) - 1, 0, len(gaps) - 1)
        to_lower, to_upper = positions - degrees[lower], degrees[lower + 1] - positions
        is_on_node = np.minimum(abs(to_lower), abs(to_upper)) <= self.tolerance
        is_between = ~is_on_node & (to_lower > 0) & (to_upper > 0) & is_bridged[lower]
        fraction = np.where(is_between, to_lower / gaps[lower], 0)
        nearest = indices[lower + (is_on_node & (to_upper < to_lower))]
        first = (nearest, np.where(is_on_node | is_between, 1 - fraction, 0))
        return [first, (indices[lower + 1], fraction)] if is_between.any() else [first]


def regrid_bilinear(
    array: xr.DataArray, latitude: xr.DataArray | xr.Variable, longitude: xr.DataArray | xr.Variable
) -> xr.DataArray:
    """Interpolate an array on a regular grid to another grid, or to points.

    Args:
        array: On `latitude` and `longitude`, in any order and convention, and any other dimensions.
        latitude: Degrees north. With `longitude` on another dimension they form a grid; on the same
            dimension, points.
        longitude: Degrees east.

    Returns:
        The other dimensions, then those of the targets. The outer half of an edge cell takes that
        cell's value. NaN beyond it, and where under half of the weight is on finite values.
    """
    targets = {"latitude": latitude, "longitude": longitude}
    sizes = {**latitude.sizes, **longitude.sizes}
    array = array.transpose(..., *targets)
    stencils = [
        _compute_edge_holding_stencil(
            array[name].values,
            xr.Variable(target.dims, target.values).set_dims(list(sizes)).values,
            is_circular=name == "longitude",
        )
        for name, target in targets.items()
    ]
    coords = {name: c.variable for name, c in array.coords.items() if not {*c.dims} & {*targets}}
    return xr.DataArray(
        apply_stencils(array.values, *stencils),
        coords | {name: (target.dims, target.values) for name, target in targets.items()},
        (*array.dims[:-2], *sizes),
        array.name,
        array.attrs,
    )


def _compute_edge_holding_stencil(
    degrees: np.ndarray, positions: np.ndarray, is_circular: bool
) -> Stencil:
    if degrees.size == 1:
        is_on_node = abs(wrap_longitude(positions - degrees)) <= COORDINATE_TOLERANCE
        return [(np.zeros(positions.shape, int), is_on_node)]
    axis = Axis(degrees, is_circular)
    margin = axis.spacing / 2 + COORDINATE_TOLERANCE
    if is_circular:
        positions = wrap_longitude(positions, axis.degrees[0] - margin)
    clipped = positions.clip(axis.degrees[0], axis.degrees[-1])
    is_global = is_circular and np.ptp(axis.degrees) + 2 * margin >= 360
    is_held = (abs(clipped - positions) <= margin) & (not is_global)
    return axis.compute_stencil(np.where(is_held, clipped, positions))


def apply_stencils(values: np.ndarray, rows: Stencil, columns: Stencil) -> np.ndarray:
    """Compute the weighted mean of the finite neighbours of each position.

    Args:
        values: Shape (..., row, column).
        rows: Indices into the rows, and their weights.
        columns: The same for the columns. The arrays of both stencils broadcast together.

    Returns:
        Shape (..., *broadcast shape). NaN where under half of the weight is on finite values.
    """
    if len(rows) == len(columns) == 1 and (window := _find_slices(*rows[0], *columns[0])):
        return np.where(np.isfinite(block := values[..., window[0], window[1]]), block, np.nan)
    total = weight_sum = np.zeros((), np.result_type(values, np.float32))
    for (row, row_weight), (column, column_weight) in itertools.product(rows, columns):
        neighbours = values[..., row, column]
        is_valid = np.isfinite(neighbours)
        weight = is_valid * row_weight.astype(total.dtype) * column_weight.astype(total.dtype)
        total, weight_sum = total + weight * np.where(is_valid, neighbours, 0), weight_sum + weight
    return total / np.where(weight_sum > _MIN_VALID_WEIGHT, weight_sum, np.nan)


def _find_slices(
    row: np.ndarray, row_weight: np.ndarray, column: np.ndarray, column_weight: np.ndarray
) -> tuple[slice, ...] | None:
    """Return the slices that two stencils select, if any: slicing is far faster than gathering."""
    is_outer = (
        row.ndim == 2 and row.shape[1] == 1 and column.shape in ((column.size,), (1, column.size))
    )
    if not (
        is_outer
        and row.size
        and column.size
        and (row_weight == 1).all()
        and (column_weight == 1).all()
    ):
        return None
    runs = row.ravel(), column.ravel()
    if any((np.diff(run) != 1).any() for run in runs):
        return None
    return tuple(slice(run[0], run[-1] + 1) for run in runs)


def unwrap_longitude(longitude: np.ndarray) -> np.ndarray:
    """Return longitudes that start after their widest gap, or at -180° if they span the globe."""
    circle = np.unique(wrap_longitude(longitude.astype(float)))
    gaps = np.diff(circle, prepend=circle[-1] - 360)
    is_global = gaps.max() < min(_MAX_GAP_RATIO * np.quantile(gaps, 0.9), 30)
    west = -180 if is_global else circle[gaps.argmax()]
    return wrap_longitude(longitude.astype(float), west - COORDINATE_TOLERANCE)
