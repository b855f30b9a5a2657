"""The merging of a plane's slices, from meshes of any cell sizes, onto one grid.

The grid has every mesh's lines, so each stored value keeps its position. Between them a coarse
cell's value is repeated, and values at coarse nodes are interpolated linearly.
"""

import math

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.fields.fds.index import AXES, MeshSlice
from geodino.fields.fds.planes import POSITION_TOLERANCE_M, Position
from geodino.fields.fds.selection import (
    check_value_count,
    count_common_frames,
    select_latest_frames,
)
from geodino.fields.fds.slices import read_times, read_values


def join_meshes(
    mesh_slices: list[MeshSlice], position: Position, frames: slice
) -> dict[str, xr.Variable]:
    """Return each quantity and its coordinates: from the finest mesh, or NaN without one."""
    mesh_slices = sorted(mesh_slices, key=_get_cell_volume, reverse=True)
    times, rows = _read_common_times(mesh_slices, frames)
    lines = {
        axis: _merge_grid_lines(mesh_slices, axis) for axis in (2, 1, 0) if axis not in position
    }
    points = {
        AXES[axis]: (nodes[1:] + nodes[:-1]) / 2 if mesh_slices[0].cell_centred else nodes
        for axis, nodes in lines.items()
    }
    shape = (len(times), *map(len, points.values()))
    quantities = {
        mesh_slice.name: mesh_slice
        for mesh_slice in sorted(mesh_slices, key=lambda mesh_slice: mesh_slice.name)
    }
    check_value_count(len(quantities) * math.prod(shape))

    fields = {name: np.full(shape, np.nan, np.float32) for name in quantities}
    for mesh_slice, row in zip(mesh_slices, rows, strict=True):
        values = read_values(mesh_slice, row).squeeze(tuple(3 - axis for axis in position))
        region = [slice(None)]
        for dim, (axis, nodes) in enumerate(lines.items(), start=1):
            mesh_indices = np.searchsorted(nodes, mesh_slice.get_nodes(axis) - POSITION_TOLERANCE_M)
            region.append(slice(mesh_indices[0], mesh_indices[-1] + (not mesh_slice.cell_centred)))
            values = _refine_axis(values, dim, mesh_indices, nodes, mesh_slice.cell_centred)
        fields[mesh_slice.name][*region] = values

    variables: dict[str, xr.Variable] = {
        name: xr.Variable(("time", *points), fields[name], _get_attributes(mesh_slice))
        for name, mesh_slice in quantities.items()
    }
    variables["time"] = xr.Variable("time", times.astype(float), {"units": "s"})
    for name, coordinates in points.items():
        variables[name] = xr.Variable(name, coordinates, {"units": "m"})
    for axis, coordinate in position.items():
        variables[AXES[axis]] = xr.Variable((), coordinate, {"units": "m"})
    return variables


def _get_attributes(mesh_slice: MeshSlice) -> dict[str, str | float]:
    attributes: dict[str, str | float] = {
        "units": mesh_slice.units,
        "long_name": mesh_slice.quantity.lower(),
    }
    # Across the plane only one face is stored, so the values cannot be centred.
    for axis in mesh_slice.staggered_axes.intersection(mesh_slice.flat_axes):
        attributes[f"face_{AXES[axis]}"] = float(mesh_slice.get_nodes(axis)[0])
    return attributes


def _get_cell_volume(mesh_slice: MeshSlice) -> float:
    return math.prod(float(nodes[-1] - nodes[0]) / (len(nodes) - 1) for nodes in mesh_slice.mesh)


def _read_common_times(
    mesh_slices: list[MeshSlice], frames: slice
) -> tuple[np.ndarray, list[np.ndarray | slice]]:
    """Return the requested times that all files reach, and each file's rows for them."""
    written = [read_times(mesh_slice) for mesh_slice in mesh_slices]
    valid_rows = [
        select_latest_frames(t, mesh_slice.path.name)
        for t, mesh_slice in zip(written, mesh_slices, strict=True)
    ]
    count = count_common_frames([len(rows) for rows in valid_rows])
    valid_rows = [rows[:count][frames] for rows in valid_rows]
    times = written[0][valid_rows[0]]
    for mesh_slice, own_times, rows in zip(mesh_slices, written, valid_rows, strict=True):
        if (own_times[rows] != times).any():
            raise GeoDinoError(
                f"{mesh_slice.path.name} and {mesh_slices[0].path.name} have different times; "
                "copy both again from one run."
            )
    # A slice, where possible, avoids a copy of the values.
    return times, [
        slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] == len(rows) - 1 else rows
        for rows in valid_rows
    ]


def _merge_grid_lines(mesh_slices: list[MeshSlice], axis: int) -> np.ndarray:
    nodes = np.sort(np.concatenate([mesh_slice.get_nodes(axis) for mesh_slice in mesh_slices]))
    return nodes[np.append(nodes[1:] - nodes[:-1] > POSITION_TOLERANCE_M, True)]


def _refine_axis(
    values: np.ndarray, dim: int, mesh_indices: np.ndarray, nodes: np.ndarray, cell_centred: bool
) -> np.ndarray:
    """Refine `values` along `dim` to all `nodes`, of which their mesh has `mesh_indices`."""
    widths = mesh_indices[1:] - mesh_indices[:-1]
    if (widths == 1).all():
        return values
    if not widths.all():
        raise GeoDinoError("A mesh has cells below the .smv file's precision of 0.00001 m.")
    if cell_centred:
        return values.repeat(widths, dim)
    coordinate = np.interp(
        nodes[mesh_indices[0] : mesh_indices[-1] + 1],
        nodes[mesh_indices],
        np.arange(len(mesh_indices)),
    )
    below, above = (values.take(side(coordinate).astype(int), dim) for side in (np.floor, np.ceil))
    weight = (coordinate % 1).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1 - dim))
    return below + weight * (above - below)
