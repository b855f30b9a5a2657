"""Arrows that follow the jets, and their key. Length grows as the square root of speed."""

import math
from collections.abc import Callable

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.quiver import Quiver, QuiverKey

from geodino.ocean.plotting.style import MapStyle, compute_speed
from geodino.runtime.figures import TEXT_COLOUR

SPACING_INCHES, MAX_LENGTH_INCHES = 0.15, 0.35
MIN_RELATIVE_SPEED = 0.12  # slower water gets no arrow
LUMA_WEIGHTS, DARK_LUMA = (0.299, 0.587, 0.114, 0), 0.5
STEP_DEGREES = 1e-3  # of the displacement that gives an arrow's direction on the page
KEY_SPACING_INCHES, KEY_ZORDER = 0.75, 5


class ArrowField:
    """The arrows of one map.

    Args:
        flow: Two velocity components on (latitude, longitude), in m/s.
        top_speed: The speed of the longest arrow, in m/s.
        inches: The map's width and height.
    """

    def __init__(self, flow: xr.Dataset, top_speed: float, inches: np.ndarray) -> None:
        self.flow, self.top_speed, self.inches = flow, top_speed, inches
        speed = compute_speed(flow).fillna(0).values
        cells_per_inch = speed.shape / inches[::-1]
        height, width = block_shape = np.ceil(cells_per_inch * SPACING_INCHES).astype(int)
        self.max_length = min((block_shape / cells_per_inch).mean(), MAX_LENGTH_INCHES)
        self.cells = _find_block_maxima(speed, height, width, MIN_RELATIVE_SPEED * top_speed)

    def draw(
        self,
        axes: Axes,
        project: Callable[[np.ndarray, np.ndarray], np.ndarray],
        background: tuple[xr.DataArray, ScalarMappable] | None,
    ) -> Quiver:
        """Draw arrows along a parcel's path on the page, in white where `background` is dark.

        `project` converts longitudes and latitudes to the data coordinates of `axes`.
        """
        east, north = (component.values[self.cells] for component in self.flow.values())
        latitude = self.flow.latitude.values[self.cells[0]].astype(float)
        longitude = self.flow.longitude.values[self.cells[1]].astype(float)
        position = project(longitude, latitude)
        displaced = project(
            longitude + STEP_DEGREES * east / np.cos(np.radians(latitude)),
            latitude + STEP_DEGREES * north,
        )
        angle = np.arctan2(*(displaced - position)[::-1] * [[axes.get_aspect()], [1]])
        length = self._compute_length(np.hypot(east, north))
        is_dark = np.zeros(length.size, bool)
        if background and background[0].shape == compute_speed(self.flow).shape:
            field, scale = background
            is_dark = scale.to_rgba(field.values[self.cells]) @ LUMA_WEIGHTS < DARK_LUMA
            is_dark &= np.isfinite(field.values[self.cells])
        self.quiver = axes.quiver(
            *position,
            length * np.cos(angle),
            length * np.sin(angle),
            color=np.where(is_dark, "white", TEXT_COLOUR).tolist(),
            units="inches",
            scale=1,
            width=0.06 * self.max_length,
            pivot="middle",
            headwidth=4,
            headlength=4,
            headaxislength=3.6,
            zorder=2,
        )
        return self.quiver

    def draw_key(self, style: MapStyle, x: float, y: float) -> list[QuiverKey]:
        """Draw the arrows of two round speeds in `style.units`, from (x, y) in axes fractions."""
        top_speed = self.top_speed / style.speed_unit
        decade = 10.0 ** math.floor(math.log10(top_speed))
        fast = max(step * decade for step in (1, 2, 4) if step * decade <= top_speed)
        return [
            self.quiver.axes.quiverkey(  # type: ignore[union-attr]
                self.quiver,
                x + index * KEY_SPACING_INCHES / self.inches[0],
                y,
                float(self._compute_length(speed * style.speed_unit)),
                f"{speed:g} {style.units}",
                color=TEXT_COLOUR,
                labelpos="S",
                labelsep=0.06,
                zorder=KEY_ZORDER,
                fontproperties={"size": 9},
            )
            for index, speed in enumerate((fast / 4, fast))
        ]

    def _compute_length(self, speed: np.ndarray | float) -> np.ndarray:
        return np.asarray(self.max_length * np.sqrt(np.minimum(speed / self.top_speed, 1)))


def _find_block_maxima(
    speed: np.ndarray, height: int, width: int, minimum: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and column of one fast cell in each block whose speed reaches `minimum`."""
    padded = np.pad(speed, [(0, -len(speed) % height), (0, -speed.shape[1] % width)])
    blocks = padded.reshape(len(padded) // height, height, -1, width).swapaxes(1, 2)
    # Only a quarter of each block is searched, which keeps neighbouring arrows apart.
    blocks = blocks[..., : math.ceil(height / 2), : math.ceil(width / 2)]
    rows, columns = np.nonzero(blocks.max(axis=(2, 3)) >= minimum)
    fastest = blocks.reshape(*blocks.shape[:2], -1).argmax(axis=2)[rows, columns]
    row_offsets, column_offsets = np.unravel_index(fastest, blocks.shape[2:])
    return rows * height + row_offsets, columns * width + column_offsets
