"""Finding the top level of a map's variable, and its depth."""

import math
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import MAX_SURFACE_DEPTH
from geodino.ingest.gridded.coordinates import COMPONENT_AXES
from geodino.ingest.units import convert_to_metres, parse_numbers

_VERTICAL_NAME = r"depth.*|z(_?[a-z])?|lev(el)?|layer|st_ocean"
_TERRAIN_FOLLOWING_NAME = r"s_rho|s_w|sigma|sig(lay|lev)"
_MAX_SURFACE_SIGMA = 0.1  # of the water column


@dataclass(frozen=True)
class Level:
    """The top level of a variable.

    Attributes:
        indexers: Selects it with `isel`; empty if the variable has no vertical dimension.
        depth: In m. For a terrain-following level, 0 at the surface and infinity below it.
        description: Its depth, for messages.
        level_count: The number of levels of the variable.
    """

    indexers: Mapping[Hashable, int]
    depth: float = 0
    description: str = "the surface"
    level_count: int = 1

    @property
    def is_surface(self) -> bool:
        """Whether it is shallow enough to count as the surface."""
        return not self.depth > MAX_SURFACE_DEPTH


def find_top_level(dataset: xr.Dataset, roles: Mapping[str, xr.DataArray], role: str) -> Level:
    """Find the level of the variable `roles[role]` that is nearest to the surface."""
    variable, default = roles[role], roles.get("depth")
    if default is not None and default.ndim == 1 and default.dims[0] in variable.dims:
        return _read_top_level(default)
    for dim in variable.dims:
        if dim in dataset.variables and _is_vertical(dataset[dim]):
            return _read_top_level(dataset[dim])
        if dim == "s_rho":  # ROMS counts from the bottom
            return Level({dim: -1}, level_count=variable.sizes[dim])
    # A scalar depth describes a velocity that was cut from a level, but not a height beside it.
    scalars = [c for c in (default, *variable.coords.values()) if c is not None and not c.ndim]
    scalars = [c for c in scalars if c is default or _is_vertical(c)]
    return _read_top_level(scalars[0]) if scalars and role in COMPONENT_AXES else Level({})


def _is_vertical(coordinate: xr.DataArray) -> bool:
    attrs = coordinate.attrs
    pattern = f"{_VERTICAL_NAME}|{_TERRAIN_FOLLOWING_NAME}"
    is_declared = attrs.get("axis") == "Z" or "positive" in attrs
    return is_declared or bool(re.fullmatch(pattern, str(coordinate.name), re.IGNORECASE))


def _read_top_level(coordinate: xr.DataArray) -> Level:
    values = abs(parse_numbers(coordinate.variable, coordinate.name).astype(float)).ravel()
    if not np.isfinite(values).any():
        return Level({})
    index = int(np.nanargmin(values))
    indexers = dict.fromkeys(coordinate.dims, index)
    is_terrain_following = re.match(
        r"ocean_(s|sigma)_", str(coordinate.attrs.get("standard_name"))
    ) or re.fullmatch(_TERRAIN_FOLLOWING_NAME, str(coordinate.name))
    if is_terrain_following and values.max() <= 1:
        thickness = np.diff(np.sort(values)[:2]).sum()
        depth = 0 if values[index] <= max(thickness, _MAX_SURFACE_SIGMA) else math.inf
        return Level(indexers, depth, f"{coordinate.name} = -{values[index]:.2g}", values.size)
    try:
        depth = float(convert_to_metres(values, coordinate)[index])
    except GeoDinoError:  # layers, numbered from the top
        depth = 0
    return Level(indexers, depth, f"{depth:g} m", values.size)
