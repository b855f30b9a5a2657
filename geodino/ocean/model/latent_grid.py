"""The latent grid: one Mercator lattice for the globe, on which every input is forecast.

Mercator cells are square, so one isotropic kernel serves every latitude, and they shrink polewards
as eddies do. A latent field holds the cubic B-spline coefficients of a height in metres. The
southern hemisphere is mirrored before it gets here, so the Coriolis parameter is always positive.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from geodino.geo.earth import EARTH_RADIUS, EARTH_ROTATION, EQUATORIAL_LATITUDE, GRAVITY
from geodino.nn.spectral import make_indices

SPACING_DEGREES = 0.2
MAX_LATITUDE = 82.0
PADDING_CELLS = 6
ALIGNMENT_CELLS = 8  # windows start on the same coarse tokens, so that overlapping ones agree
KM_PER_DAY_PER_M_S = 86.4

_FFT_SIZES = sorted(
    ALIGNMENT_CELLS * 2**a * 3**b * 5**c * 7**d
    for a in range(10)
    for b in range(4)
    for c in range(3)
    for d in range(2)
)


def compute_spacing_km(latitude: Tensor) -> Tensor:
    """Return the width of a cell at `latitude`, in degrees."""
    return EARTH_RADIUS / 1e3 * math.radians(SPACING_DEGREES) * latitude.deg2rad().cos()


def compute_speed_per_slope(latitude: Tensor) -> Tensor:
    """Return the geostrophic speed, in m/s, of a height that rises by one metre a cell."""
    sine = latitude.clamp(min=EQUATORIAL_LATITUDE).deg2rad().sin()
    return GRAVITY / (2 * EARTH_ROTATION * sine * compute_spacing_km(latitude) * 1e3)


def compute_cells_per_day_per_slope(latitude: Tensor) -> Tensor:
    """Return `compute_speed_per_slope` in cells a day."""
    return compute_speed_per_slope(latitude) * KM_PER_DAY_PER_M_S / compute_spacing_km(latitude)


def convert_latitude_to_row(latitude: Tensor) -> Tensor:
    """Return the lattice's fractional row; row 0 is the equator."""
    return latitude.deg2rad().tan().asinh() / math.radians(SPACING_DEGREES)


def convert_row_to_latitude(row: Tensor) -> Tensor:
    return (row * math.radians(SPACING_DEGREES)).sinh().atan().rad2deg()


@dataclass(frozen=True)
class LatentGrid:
    """A window on the lattice."""

    first_row: int
    first_column: int
    row_count: int
    column_count: int

    @classmethod
    def cover_points(cls, latitude: Tensor, longitude: Tensor) -> "LatentGrid":
        """Return the smallest window of fast FFT sizes that holds the points, with padding."""

        def find_span(index: Tensor) -> tuple[int, int]:
            first = (math.floor(index.min()) - PADDING_CELLS) // ALIGNMENT_CELLS * ALIGNMENT_CELLS
            min_size = math.ceil(index.max()) + PADDING_CELLS + 1 - first
            return first, next(size for size in _FFT_SIZES if size >= min_size)

        first_row, row_count = find_span(convert_latitude_to_row(latitude))
        first_column, column_count = find_span(longitude / SPACING_DEGREES)
        return cls(first_row, first_column, row_count, column_count)

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, self.column_count

    @property
    def latitude(self) -> Tensor:
        return convert_row_to_latitude(torch.arange(self.row_count).double() + self.first_row)

    @property
    def longitude(self) -> Tensor:
        return (torch.arange(self.column_count).double() + self.first_column) * SPACING_DEGREES

    def locate_points(self, latitude: Tensor, longitude: Tensor) -> tuple[Tensor, Tensor]:
        """Return the fractional (row, column) within the window."""
        row = convert_latitude_to_row(latitude) - self.first_row
        return row, longitude / SPACING_DEGREES - self.first_column

    def contains_points(self, latitude: Tensor, longitude: Tensor) -> Tensor:
        """Tell whether each point has all the nodes around it that a spline needs."""
        y, x = self.locate_points(latitude, longitude)
        return (y >= 1) & (y < self.row_count - 2) & (x >= 1) & (x < self.column_count - 2)

    def find_nearest_nodes(self, latitude: Tensor, longitude: Tensor) -> Tensor:
        """Return the flat index of the node nearest to each point."""
        row, column = self.locate_points(latitude, longitude)
        return (row.round() * self.column_count + column.round()).long()


def compute_spline_taps(position: Tensor, slope: bool = False) -> tuple[Tensor, Tensor]:
    """Return the four nodes around each position, and the weights of its value or its slope."""
    t = (position - position.floor()).float()
    s = 1 - t
    if slope:
        weights = [-s * s / 2, t * (1.5 * t - 2), s * (2 - 1.5 * s), t * t / 2]
    else:
        weights = [s**3 / 6, 2 / 3 + t * t * (t / 2 - 1), 2 / 3 + s * s * (s / 2 - 1), t**3 / 6]
    offsets = torch.arange(-1, 3, dtype=torch.int32, device=position.device)
    return position.floor().int()[..., None] + offsets, torch.stack(weights, dim=-1)


def build_spline_matrix(position: Tensor, size: int, slope: bool = False) -> Tensor:
    """Return the dense (..., position, size) matrix that evaluates a spline along one axis."""
    nodes, weights = compute_spline_taps(position, slope)
    matrix = weights.new_zeros(*position.shape, size)
    return matrix.scatter_add_(-1, nodes.clamp(0, size - 1).long(), weights)


def evaluate_spline(height: Tensor, rows: Tensor, columns: Tensor, latitude: Tensor) -> Tensor:
    """Evaluate a latent height on the product of fractional rows and columns.

    Args:
        height: (..., y, x) in m.
        rows: (..., r), whose leading axes broadcast with those of `height`.
        columns: (..., c).
        latitude: Of each row, in degrees.

    Returns:
        (..., 3, r, c): the eastward and northward velocity in m/s, and the height in m.
    """
    along_y, slope_y, along_x, slope_x = (
        build_spline_matrix(position, size, slope).to(height)
        for position, size in zip((rows, columns), height.shape[-2:], strict=True)
        for slope in (False, True)
    )
    speed = compute_speed_per_slope(latitude).to(height)[..., None]
    on_rows = along_y @ height
    east, north = (-speed * slope_y @ height) @ along_x.mT, (speed * on_rows) @ slope_x.mT
    return torch.stack([east, north, on_rows @ along_x.mT], dim=-3)


def shift_field(field: Tensor, drift: Tensor) -> Tensor:
    """Move (batch, channel, y, x) by `drift` (batch, 2, y, x), in cells east and north."""
    row_count, column_count = field.shape[-2:]
    x = (make_indices(column_count, field) - drift[:, 0]) * (2 / (column_count - 1))
    y = (make_indices(row_count, field)[:, None] - drift[:, 1]) * (2 / (row_count - 1))
    return F.grid_sample(field, torch.stack([x, y], dim=-1) - 1, align_corners=True)
