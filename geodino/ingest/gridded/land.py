"""Telling land from sea in a map: by the file's mask, or by the constant that fills its land."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
import xarray as xr

from geodino.geo.coastline import is_land
from geodino.ingest.gridded.coordinates import COMPONENT_AXES, shift_to_faces
from geodino.ingest.gridded.grids import Grid

_MASK_NAME = (
    r"mask(_?(rho|[uvt]))?|[uvt]_?mask(util)?|wet(_[uv])?|lsm"
    r"|(land|sea|ocean|water|land_?sea)_?mask"
)
_MASK_STANDARD_NAMES = ("sea_binary_mask", "land_binary_mask")
_WATER_WORDS = r"water|sea|ocean|wet"
_MIN_COASTLINE_CONTRAST = 0.25  # between the land fractions of a mask's two classes

_MIN_FILLED_CELL_COUNT = 4
_MIN_FILLED_LAND_FRACTION = 0.2
_MAX_FILLED_SEA_FRACTION = 0.75
_MIN_JUMP = 0.05  # m or m/s
_MIN_JUMP_RATIO = 5


@dataclass(eq=False)
class LandMask:
    """A file's land mask for the variable of `role` on `grid`, which is read when first used."""

    variable: xr.DataArray
    grid: Grid
    role: str

    @cached_property
    def is_sea(self) -> np.ndarray:
        """Boolean, in the shape of the grid."""
        latitude, longitude = np.broadcast_arrays(self.grid.latitude, self.grid.longitude)
        mask = self.variable.variable.compute()
        is_own = set(mask.dims) == set(self.grid.dims)
        codes = np.nan_to_num((mask.transpose(*self.grid.dims) if is_own else mask).values * 1.0)

        def shift(is_selected: np.ndarray) -> np.ndarray:
            if is_own:
                return is_selected
            faces = shift_to_faces(is_selected * 1.0, latitude.shape, COMPONENT_AXES[self.role])
            return np.asarray(faces) > 0.75  # both neighbours

        if (is_sea := self._apply_declared_meanings(codes)) is not None:
            return shift(is_sea)
        # Names are unreliable, so the coastline decides which class is land wherever it can.
        classes = shift(codes < 0.5), shift(codes >= 0.5)
        if self.variable.name == "sea" or not all(map(np.any, classes)):
            return classes[1] if self.variable.name == "sea" else np.ones_like(classes[0])
        on_land = is_land(np.nan_to_num(latitude), np.nan_to_num(longitude))
        contrast = on_land[classes[0]].mean() - on_land[classes[1]].mean()
        if abs(contrast) > _MIN_COASTLINE_CONTRAST:
            return classes[int(contrast > 0)]
        label = str(self.variable.attrs.get("standard_name", self.variable.name)).lower()
        return classes[not label.startswith(("land", "lsm"))]

    def _apply_declared_meanings(self, codes: np.ndarray) -> np.ndarray | None:
        attrs, codes = self.variable.attrs, np.rint(codes).astype(int)
        if "option_1" in attrs:
            return codes == bool(re.search(_WATER_WORDS, str(attrs["option_1"]).lower()))
        meanings = str(attrs.get("flag_meanings", "")).lower().split()
        values = np.ravel(attrs.get("flag_masks", attrs.get("flag_values", [])))
        if "land" not in meanings or len(values) != len(meanings) or values.dtype.kind not in "iuf":
            return None
        land = int(values[meanings.index("land")])
        return codes & land == 0 if "flag_masks" in attrs else codes != land


def find_land_mask(
    dataset: xr.Dataset,
    named: xr.DataArray | None,
    grid: Grid,
    role: str,
    level: dict[Hashable, int],
) -> LandMask | None:
    """Find the mask of a variable: one on its own grid, else one at the centres beside its faces.

    Args:
        dataset: The file that holds the variable.
        named: The variable with the role "sea", which outranks the others.
        grid: The variable's grid.
        role: The variable's role.
        level: The variable's top level. Of any other extra dimension, the first index is used.
    """
    names = [
        name
        for name, variable in dataset.variables.items()
        if re.fullmatch(_MASK_NAME, str(name), re.IGNORECASE)
        or variable.attrs.get("standard_name") in _MASK_STANDARD_NAMES
    ]
    # NEMO's masks share their dimensions, and differ by a letter.
    letter = "uv"[COMPONENT_AXES[role]] if role in COMPONENT_AXES else "t"
    names.sort(key=lambda name: not re.search(f"^{letter}|_{letter}$", str(name)))
    masks = [*([] if named is None else [named.rename("sea")]), *(dataset[n] for n in names)]
    masks = [mask for mask in masks if mask.ndim >= 2 and mask.dtype.kind in "biuf"]
    for mask in masks:
        if set(grid.dims) <= set(mask.dims):
            extra = {dim: level.get(dim, 0) for dim in mask.dims if dim not in grid.dims}
            return LandMask(mask.isel(extra), grid, role)
    if role in COMPONENT_AXES and "mask_rho" in names:
        mask = dataset["mask_rho"].isel(dict.fromkeys(dataset["mask_rho"].dims[:-2], 0))
        shape = np.broadcast_shapes(grid.latitude.shape, grid.longitude.shape)
        if shift_to_faces(np.zeros(mask.shape), shape, COMPONENT_AXES[role]) is not None:
            return LandMask(mask, grid, role)
    return None


def mask_filled_cells(
    values: np.ndarray, on_land: np.ndarray, store_fill: float | None
) -> np.ndarray:
    """Replace with NaN a constant, usually zero, that stands for land or for missing data.

    A constant counts if it covers the land but not the sea, or if the field jumps to it.

    Args:
        values: One map in m or m/s, shape (row, column).
        on_land: Where the coastline has land, in the same shape.
        store_fill: What a missing chunk of its Zarr store reads as, if that is not NaN.
    """
    if store_fill is not None and (values == store_fill).all():
        return np.full_like(values, np.nan)
    if (constant := _find_land_constant(values, on_land)) is not None:
        # Measurements that equal it by chance are not connected to the land.
        labels, _ = scipy.ndimage.label(values == constant)
        values = np.where(np.isin(labels, labels[on_land]) & (labels > 0), np.nan, values)
    for fill in {0.0, store_fill or 0.0}:
        if _is_reached_by_jump(values, fill):
            values = np.where(values == fill, np.nan, values)
    return values


def _find_land_constant(values: np.ndarray, on_land: np.ndarray) -> float | None:
    land = values[on_land]
    finite = land[np.isfinite(land)]
    if finite.size < max(_MIN_FILLED_CELL_COUNT, _MIN_FILLED_LAND_FRACTION * land.size):
        return None
    constant = np.partition(finite, finite.size // 2)[finite.size // 2]  # a majority is the median
    count = np.count_nonzero(finite == constant)
    covers_land = count > max(finite.size / 2, _MIN_FILLED_CELL_COUNT - 1)
    sea = values[~on_land & np.isfinite(values)]
    # In a coastal box, a model's land may also cover much of the coastline's sea.
    covers_sea = np.count_nonzero(sea == constant) > _MAX_FILLED_SEA_FRACTION * sea.size
    return constant if covers_land and not covers_sea else None


def _is_reached_by_jump(values: np.ndarray, fill: float) -> bool:
    """Tell whether a patch of `fill` differs from its neighbours far more than they do in turn."""
    is_fill = values == fill
    if np.count_nonzero(is_fill) < _MIN_FILLED_CELL_COUNT:
        return False
    is_patch = is_fill[1:, 1:] & is_fill[1:, :-1] & is_fill[:-1, 1:] & is_fill[:-1, :-1]
    if not is_patch.any():
        return False
    padded = np.pad(np.where(is_fill, np.nan, values), 2, constant_values=np.nan)
    rows, columns = is_patch.nonzero()
    # From each side of a 2 x 2 patch, the first and the second cell outwards.
    first, second = (
        np.concatenate([padded[rows + 2 + y, columns + 2 + x] for y, x in offsets])
        for offsets in (((-1, 0), (2, 0), (0, -1), (0, 2)), ((-2, 0), (3, 0), (0, -2), (0, 3)))
    )
    if not (is_valid := np.isfinite(first + second)).any():
        return False
    jump, step = (np.median(abs(first - other)[is_valid]) for other in (fill, second))
    return bool(jump > max(_MIN_JUMP, _MIN_JUMP_RATIO * step) and step > 0)
