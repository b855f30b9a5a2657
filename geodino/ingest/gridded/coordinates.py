"""Finding where a variable's cells are: on projected, curvilinear and staggered grids."""

import hashlib
import re
import weakref
from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import wrap_longitude
from geodino.geo.variables import VARIABLE_SETS_BY_RANK
from geodino.ingest.gridded.grids import CurvilinearGrid, Grid, RegularGrid
from geodino.ingest.limits import MAX_CELLS, check_size
from geodino.ingest.units import get_si_factor, get_units

COMPONENT_AXES = {
    role: axis
    for variable_set in VARIABLE_SETS_BY_RANK
    for axis, role in enumerate((variable_set.east, variable_set.north))
}
"""0 for the roles of eastward or x components, 1 for northward or y."""

_PROJECTED_AXES = (
    ("projection_x_coordinate", "projection_y_coordinate"),
    ("grid_longitude", "grid_latitude"),
)
_COORDINATE_PATTERNS = {
    "latitude": (r"latitude(_at_.*)?", r"degrees?_?n(orth)?", r"(nav_|geo)?lat(itude)?(_\w+)?"),
    "longitude": (r"longitude(_at_.*)?", r"degrees?_?e(ast)?", r"(nav_|geo)?lon(gitude)?(_\w+)?"),
}
_X_DIMENSION = r"(x|xi|i|ni|nx|r?lon|nlon|west_east)(_.*|[a-z]?)"
_GRID_RELATIVE_WORDS = r"\b[xyij]\b|momentum|\bgrid\b|\b[vs]o(zocrtx|mecrty)\b"
_POSITION_FILL_VALUES = (0, -1)  # NEMO's, for subdomains that are all land
_MIN_COORDINATE_FILL = 999

# The files of a series share one Grid, and so its search tree and footprint.
_grids: weakref.WeakValueDictionary[Hashable, Grid] = weakref.WeakValueDictionary()


def add_geographic_coordinates(dataset: xr.Dataset) -> xr.Dataset:
    """Add 2-D `latitude` and `longitude` to a projected or rotated-pole grid that lacks them."""
    variables = dataset.variables
    by_standard_name = {
        str(variable.attrs.get("standard_name")): name
        for name, variable in variables.items()
        if variable.ndim == 1
    }
    axes = [[by_standard_name.get(name) for name in pair] for pair in _PROJECTED_AXES]
    names = next((pair for pair in axes if all(pair)), ["x", "y"])
    mappings = [
        variable.attrs
        for variable in variables.values()
        if variable.attrs.get("grid_mapping_name") != "latitude_longitude"
        and {"grid_mapping_name", "crs_wkt", "spatial_ref"} & set(variable.attrs)
    ]
    has_axes = all(name in variables and variables[name].ndim == 1 for name in names)
    if not (mappings and has_axes) or _list_coordinates(dataset, "latitude", exclude=names):
        return dataset
    import pyproj

    x, y = (dataset[name] for name in names)
    check_size(x.size * y.size, MAX_CELLS, "cells")
    try:
        crs = pyproj.CRS.from_cf(mappings[0])
    except (pyproj.exceptions.CRSError, KeyError) as error:
        raise GeoDinoError(
            f"The grid mapping {mappings[0].get('grid_mapping_name')!r} is unknown or incomplete; "
            "give it a `crs_wkt` attribute, or add 2-D latitudes and longitudes."
        ) from error
    scale = 1.0
    if crs.is_projected and get_units(x):
        scale = get_si_factor(x, "adt") / crs.axis_info[0].unit_conversion_factor
    transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    longitude, latitude = transformer.transform(*np.meshgrid(x.values * scale, y.values * scale))
    dims = (*y.dims, *x.dims)
    renamed = {name: f"grid_{name}" for name in ("latitude", "longitude") if name in names}
    dims = tuple(renamed.get(str(dim), dim) for dim in dims)
    return dataset.rename(renamed).assign_coords(
        latitude=(dims, latitude), longitude=(dims, longitude)
    )


def find_coordinates(
    dataset: xr.Dataset, roles: Mapping[str, xr.DataArray], role: str, is_named: bool
) -> dict[str, xr.DataArray]:
    """Find the latitudes and longitudes of one variable.

    Args:
        dataset: The file that holds it.
        roles: The file's recognised variables, with a default latitude and longitude.
        role: The variable's role.
        is_named: Whether the user named the default ones, which then outrank the `coordinates`
            attribute.

    Returns:
        "latitude" and "longitude" on dimensions of the variable; empty if there are none. For a
        staggered velocity without its own, they are derived from those of the cells' centres.
    """
    variable = roles[role]
    declared = str(
        variable.encoding.get("coordinates") or variable.attrs.get("coordinates")
    ).split()
    found, centres = {}, {}
    for axis in ("latitude", "longitude"):
        others = sorted(_list_coordinates(dataset, axis), key=lambda name: "rho" not in name)
        preferred = [] if is_named else [name for name in declared if name in others]
        candidates = [
            *map(dataset.__getitem__, preferred),
            roles[axis],
            *map(dataset.__getitem__, others),
        ]
        for candidate in candidates:
            if set(candidate.dims) <= set(variable.dims) and not _is_degenerate(candidate):
                found[axis] = candidate
                break
        else:
            planes = (dataset[name] for name in others if dataset.variables[name].ndim == 2)
            centres[axis] = next((plane for plane in planes if not _is_degenerate(plane)), None)
    if not centres or found:
        return {} if centres else found
    for axis, centre in centres.items():
        if centre is None or role not in COMPONENT_AXES:
            return {}
        values = centre.values.astype(float)
        if axis == "longitude":
            values = np.unwrap(np.unwrap(values, period=360, axis=1), period=360, axis=0)
        if (faces := shift_to_faces(values, variable.shape[-2:], COMPONENT_AXES[role])) is None:
            return {}
        found[axis] = xr.DataArray(faces, dims=variable.dims[-2:], name=centre.name)
    return found


def shift_to_faces(centres: np.ndarray, shape: tuple[int, ...], axis: int) -> np.ndarray | None:
    """Interpolate values at cell centres to the faces of an Arakawa C grid.

    Args:
        centres: Shape (y, x).
        shape: The faces' shape. One fewer means the inner faces, and one more all of them. With
            as many, each face follows its centre, as in NEMO and in subsets of ROMS.
        axis: 0 for the faces of the x component, 1 for those of the y component.

    Returns:
        Values of `shape`, or None if it is not that of such faces.
    """
    along, across = 1 - axis, axis
    if len(shape) != 2 or shape[across] != centres.shape[across]:
        return None
    if abs(shape[along] - centres.shape[along]) > 1:
        return None
    padded = np.pad(np.moveaxis(centres, along, 0), ((1, 1), (0, 0)), "reflect", reflect_type="odd")
    first = int(shape[along] <= centres.shape[along])
    return np.moveaxis(((padded[1:] + padded[:-1]) / 2)[first : first + shape[along]], 0, along)


def build_grid(dataset: xr.Dataset, latitude: xr.DataArray, longitude: xr.DataArray) -> Grid:
    """Build the grid of 1-D or 2-D coordinates in degrees, or reuse an identical one."""
    check_size(latitude.size * (longitude.size if latitude.ndim == 1 else 1), MAX_CELLS, "cells")
    x_sign = 1
    if latitude.ndim == 1:
        dims, y, x = (*latitude.dims, *longitude.dims), latitude.values, longitude.values
    else:
        dims = latitude.dims[:: -1 if _is_x_dimension(dataset, latitude.dims[0]) else 1]
        y, x = (each.variable.compute().transpose(*dims).values for each in (latitude, longitude))
        if dims[1] in dataset.variables and dataset.variables[dims[1]].dtype.kind in "iuf":
            first, last = dataset.variables[dims[1]].values[[0, -1]]
            x_sign = -1 if last < first else 1
    key = (
        dims,
        y.shape,
        x_sign,
        hashlib.sha1(y.tobytes() + x.tobytes(), usedforsecurity=False).digest(),
    )
    if (grid := _grids.get(key)) is None:
        y, x = _mask_missing_positions(y, x) if y.ndim == 2 else (y, x)
        is_valid = [
            (abs(y) <= 90.001) | (np.isnan(y) & (y.ndim == 2)),
            (abs(x) <= 720) | (np.isnan(x) & (x.ndim == 2)),
        ]
        if not all(map(np.all, is_valid)) or (y.size and np.isnan(y).all()):
            raise GeoDinoError(
                f"{latitude.name!r} and {longitude.name!r} are not all degrees of latitude and "
                "longitude; give every cell a position in degrees."
            )
        grid = _grids[key] = (
            RegularGrid(dims, y, x) if y.ndim == 1 else _build_2d_grid(dims, y, x, x_sign)
        )
    return grid


def is_grid_relative(variable: xr.DataArray, is_staggered: bool) -> bool:
    """Tell whether a velocity component follows the grid's lines, not east or north.

    Args:
        variable: The component, with its attributes.
        is_staggered: Whether the other component is on another grid. It decides where the
            attributes do not.
    """
    attrs = variable.attrs
    if "GRIB_uvRelativeToGrid" in attrs:
        return bool(attrs["GRIB_uvRelativeToGrid"])
    for text in (attrs.get("standard_name"), attrs.get("long_name"), variable.name):
        words = str(text).lower().replace("_", " ")
        if re.search(r"\b(east|north)", words):
            return False
        if re.search(_GRID_RELATIVE_WORDS, words):
            return True
    return is_staggered


def _list_coordinates(dataset: xr.Dataset, axis: str, exclude: object = ()) -> list[str]:
    return [
        str(name)
        for name, variable in dataset.variables.items()
        if variable.ndim in (1, 2)
        and name not in exclude  # type: ignore[operator]
        and not re.search("^grid_l", str(variable.attrs.get("standard_name")))
        and any(
            re.fullmatch(pattern, str(text), re.IGNORECASE)
            for pattern, text in zip(
                _COORDINATE_PATTERNS[axis],
                (variable.attrs.get("standard_name"), variable.attrs.get("units"), name),
                strict=True,
            )
        )
    ]


def _is_degenerate(coordinate: xr.DataArray) -> bool:
    """Tell whether a 2-D coordinate is all zeros, as ROMS leaves those that it was not given."""
    if coordinate.ndim != 2 or coordinate.size > MAX_CELLS or min(coordinate.shape) < 2:
        return False
    first_row = coordinate.variable[0].values
    return first_row.dtype.kind in "iuf" and not first_row.any() and not coordinate.values.any()


def _is_x_dimension(dataset: xr.Dataset, dim: Hashable) -> bool:
    attrs = dataset.variables[dim].attrs if dim in dataset.variables else {}
    if "axis" in attrs:
        return attrs["axis"] == "X"
    is_projected_x = attrs.get("standard_name") in [pair[0] for pair in _PROJECTED_AXES]
    return is_projected_x or bool(re.fullmatch(_X_DIMENSION, str(dim), re.IGNORECASE))


def _mask_missing_positions(y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_missing = ~(abs(y) < _MIN_COORDINATE_FILL) | ~(abs(x) < _MIN_COORDINATE_FILL)
    for fill in _POSITION_FILL_VALUES:
        if np.count_nonzero(is_fill := (y == fill) & (x == fill)) > 1:
            is_missing |= is_fill
    return np.where(is_missing, np.nan, y), np.where(is_missing, np.nan, x)


def _build_2d_grid(dims: tuple, y: np.ndarray, x: np.ndarray, x_sign: int) -> Grid:
    if min(y.shape) < 2:
        raise GeoDinoError("The map is empty or only one cell wide; give at least 2 x 2 cells.")
    if (y == y[:, :1]).all() and (x == x[:1]).all():
        x_direction = x_sign * np.sign(wrap_longitude(x[0, 1] - x[0, 0]))
        return RegularGrid(dims, y[:, 0], x[0], x_direction)
    if (y == y[:1]).all() and (x == x[:, :1]).all():
        return RegularGrid(dims[::-1], y[0], x[:, 0], 1j * x_sign * np.sign(y[0, 1] - y[0, 0]))
    return CurvilinearGrid(dims, y, x, x_sign)
