"""One variable of one input, read one time step and one region at a time."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.geostrophy import compute_geostrophic_factors
from geodino.geo.regridding import apply_stencils
from geodino.ingest.files import translate_read_errors
from geodino.ingest.gridded.coordinates import COMPONENT_AXES
from geodino.ingest.gridded.grids import Footprint, Grid
from geodino.ingest.gridded.land import LandMask, find_land_mask, mask_filled_cells
from geodino.ingest.input_dataset import InputDataset
from geodino.ingest.quality_flags import QualityFlag, find_quality_flags
from geodino.ingest.units import convert_to_si, get_si_factor, get_units

_MEMBER_DIMS = ("member", "realization", "number", "ensemble")


@dataclass(frozen=True, eq=False)
class GriddedVariable:
    """The top level of a variable, on its own grid.

    Attributes:
        origin: The name of its input, for messages.
        dataset: Its input.
        role: Its canonical name.
        variable: Its unread values, on the grid's and the time's dimensions, and any members.
        grid: The positions of its cells.
        time_dims: The dimension of its time, or none.
        flags: The quality flags that reject its values.
        land_mask: The input's own mask.
        direction: If `variable` is a speed, its direction clockwise from north.
        mean_surface: Added to it, to make anomalies absolute.
        offset: Added to it, in m, to bring a height to the datum of other inputs.
    """

    origin: str
    dataset: xr.Dataset
    role: str
    variable: xr.DataArray
    grid: Grid
    time_dims: tuple
    flags: tuple[QualityFlag, ...] = ()
    land_mask: LandMask | None = None
    direction: xr.DataArray | None = None
    mean_surface: "GriddedVariable | MeanCurrent | None" = None
    offset: float = 0.0

    @classmethod
    def from_input(cls, source: InputDataset, role: str) -> "GriddedVariable":
        """Prepare the variable of `role` without reading its values."""
        variable, grid = source.roles[role], source.get_grid(role)
        time_dims = source.roles["time"].dims if "time" in source.roles else ()
        indexers = dict(source.get_level(role).indexers)
        for dim in set(variable.dims) - {*grid.dims, *time_dims, *_MEMBER_DIMS, *indexers}:
            if variable.sizes[dim] != 1:
                raise GeoDinoError(
                    f"{variable.name!r} in {source.name} has a dimension {dim!r} that is not time, "
                    "depth or position; select one value of it, or name it with "
                    "--variables depth=NAME."
                )
            indexers[dim] = 0

        def select_level(array: xr.DataArray) -> xr.DataArray:
            return array.isel(indexers, missing_dims="ignore") if indexers else array

        result = cls(source.name, source.dataset, role, select_level(variable), grid, time_dims)
        if role == "ice":
            return result
        get_si_factor(variable, role)  # an unknown unit is refused now, not at the first read
        flags = find_quality_flags(source.dataset, variable)
        is_speed = variable is source.roles.get("speed")
        return replace(
            result,
            flags=tuple(replace(flag, variable=select_level(flag.variable)) for flag in flags),
            land_mask=find_land_mask(source.dataset, source.roles.get("sea"), grid, role, indexers),
            direction=select_level(source.roles["direction"]) if is_speed else None,
        )

    def interpolate_at(
        self, latitude: np.ndarray, longitude: np.ndarray, step: int = 0
    ) -> np.ndarray:
        """Read one time step, and interpolate it bilinearly.

        Args:
            latitude: Degrees north.
            longitude: Degrees east, in a shape that broadcasts with `latitude`.
            step: The index along the time dimension.

        Returns:
            float32 in m or m/s, in the broadcast shape; NaN on land, in gaps and off the grid.
        """
        if not (footprint := self.grid.get_footprint(latitude, longitude)):
            return np.full(np.broadcast_shapes(latitude.shape, longitude.shape), np.nan, np.float32)
        with translate_read_errors(self.origin):
            values = apply_stencils(self._read_values(footprint, step), *footprint.stencils)
        if self.mean_surface:
            values = values + self.mean_surface.interpolate_at(latitude, longitude)
        return values + np.float32(self.offset) if self.offset else values

    def interpolate_sea_mask(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """Return where `land_mask` has sea, at positions in degrees that broadcast together."""
        if not (self.land_mask and (footprint := self.grid.get_footprint(latitude, longitude))):
            return np.zeros(np.broadcast_shapes(latitude.shape, longitude.shape), bool)
        sea = np.where(footprint.crop_array(self.land_mask.is_sea), 1, np.float32("nan"))
        return np.isfinite(apply_stencils(sea, *footprint.stencils))

    def _read_values(self, footprint: Footprint, step: int) -> np.ndarray:
        """Read the block of a footprint in SI units, with NaN for all that is no observation."""
        block = self._read_block(self.variable, footprint, step)
        if self.role == "ice":
            return block.astype(np.float32).mean(axis=0)
        if self.land_mask:
            block = np.where(footprint.crop_array(self.land_mask.is_sea), block, np.nan)
        for flag in self.flags:
            is_bad = flag.find_bad(self._read_block(flag.variable, footprint, step))
            block = np.where(is_bad, np.nan, block)
        block = convert_to_si(block, self.variable, self.role)
        if not self.land_mask or "fill_value" in self.variable.encoding:
            fill = self._get_store_fill()
            block = np.stack([mask_filled_cells(each, footprint.is_land, fill) for each in block])
        if self.direction is not None:
            block = block * self._read_direction_factor(self.direction, footprint, step)
        return block[0] if len(block) == 1 else block.mean(axis=0)

    def _read_block(self, array: xr.DataArray, footprint: Footprint, step: int) -> np.ndarray:
        """Read an array's values in a footprint, shape (member, row, column)."""
        y, x = self.grid.dims

        def read_piece(rows: slice, columns: slice) -> np.ndarray:
            indexers = {y: rows, x: columns} | dict.fromkeys(self.time_dims, step)
            piece = array.variable.isel(indexers, missing_dims="ignore").compute()
            sizes = {y: rows.stop - rows.start, x: columns.stop - columns.start}
            if piece.dims != (y, x):
                piece = piece.set_dims(dict(piece.sizes) | sizes).transpose(..., y, x)
            return piece.values.reshape(-1, *sizes.values())

        pieces = [[read_piece(r, c) for c in footprint.runs[1]] for r in footprint.runs[0]]
        return pieces[0][0] if len(pieces) == len(pieces[0]) == 1 else np.block(pieces)

    def _read_direction_factor(
        self, direction: xr.DataArray, footprint: Footprint, step: int
    ) -> np.ndarray:
        """Read the ratio of this component to the speed."""
        degrees = self._read_block(direction, footprint, step).astype(np.float32)
        degrees = np.degrees(degrees) if get_units(direction).startswith("rad") else degrees
        label = f"{direction.attrs.get('standard_name')} {direction.attrs.get('long_name')}"
        is_from = "from_direction" in label or "coming from" in label.lower()
        angle = np.radians(np.where(abs(degrees) <= 360, degrees + 180 * is_from, np.nan))
        return np.cos(angle) if COMPONENT_AXES[self.role] else np.sin(angle)

    def _get_store_fill(self) -> float | None:
        """Return what a missing chunk reads as in SI units, if xarray opened a Zarr 3 store."""
        encoding = self.variable.encoding
        fill = encoding.get("fill_value")
        if fill is None or not np.isfinite(fill) or fill == encoding.get("_FillValue"):
            return None
        unpacked = fill * encoding.get("scale_factor", 1) + encoding.get("add_offset", 0)
        return float(np.float32(unpacked * get_si_factor(self.variable, self.role)))


@dataclass(frozen=True)
class MeanCurrent:
    """The eastward or northward geostrophic velocity of a mean dynamic topography."""

    surface: GriddedVariable
    is_eastward: bool

    def interpolate_at(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """Return m/s from differences over one cell: centred, or one-sided at a coast."""
        step = self.surface.grid.cell_area**0.5
        north, east = (step, 0.0) if self.is_eastward else (0.0, step)
        heights = [
            self.surface.interpolate_at(latitude + sign * north, longitude + sign * east)
            for sign in (-1, 0, 1)
        ]
        backward, forward = np.diff(heights, axis=0) / step
        slope = (np.fmin(backward, forward) + np.fmax(backward, forward)) / 2  # both skip a NaN
        factor = compute_geostrophic_factors(latitude)[0 if self.is_eastward else 1]
        return (factor * slope).astype(np.float32)
