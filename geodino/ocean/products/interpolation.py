"""Maps at arbitrary positions and times, read from the file one window at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.coastline import clip_land, is_lake
from geodino.geo.regions import get_grid_box, wrap_longitude
from geodino.ocean.products.ensemble import get_variable_set
from geodino.ocean.products.quantities import format_position

_MIN_VALID_WEIGHT = 0.5 - 1e-6  # of the four surrounding cells, so that land ends at a cell's edge


class _Window(NamedTuple):
    rows: slice
    columns: slice
    values: np.ndarray  # (variable, member, row, column)


class MapInterpolator:
    """Bilinear in space and linear in time. Cells that are NaN are left out of the weights.

    Args:
        maps: On (member,) time, latitude and longitude, each ascending. It may be lazy.
        names: The variables, which have the same dimensions.
        margin_degrees: Also read this far around the positions, for the calls that follow.
    """

    def __init__(self, maps: xr.Dataset, names: Sequence[str], margin_degrees: float = 0) -> None:
        self.box = get_grid_box(maps)
        self.member_count = maps[names[0]].sizes.get("member", 1)
        self._variables = [maps.variables[name] for name in names]
        self._times = maps.time.values
        self._latitude, self._longitude = (
            maps[name].values.astype(float) for name in ("latitude", "longitude")
        )
        self.spacing = float(self._longitude[1] - self._longitude[0])
        self.is_periodic = self.box.east - self.box.west > 360 - self.spacing / 2
        self._column_count = self._longitude.size
        if self.is_periodic:
            self._longitude = np.append(self._longitude, self._longitude[0] + 360)
        self._margin_cells = math.ceil(margin_degrees / self.spacing)
        self._windows: dict[int, _Window] = {}

    def contains(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """Whether each position is within the outer edges of the grid."""
        box = self.box
        is_within = self.is_periodic | (wrap_longitude(longitude, box.west) <= box.east)
        return is_within & (latitude >= box.south) & (latitude <= box.north)

    def interpolate(
        self,
        time: np.datetime64,
        latitude: np.ndarray,
        longitude: np.ndarray,
        member: np.ndarray | int = 0,
    ) -> np.ndarray:
        """Interpolate the variables. Beyond the grid or its times, the nearest edge is used.

        Args:
            time: One time.
            latitude: Finite, in degrees.
            longitude: Finite, in degrees of either convention; same shape as `latitude`.
            member: Indices that broadcast with the positions.

        Returns:
            Shape (variable, *broadcast shape). NaN on land.
        """
        rows, columns, weights = self._locate_corners(latitude, longitude)
        time_weights = self._get_time_weights(time)
        first = min(time_weights)
        self._windows = {
            key: window for key, window in self._windows.items() if abs(key - first) < 2
        }
        corners = np.zeros(1)
        for index, time_weight in time_weights.items():
            window = self._read_window(index, rows, columns)
            cells = rows - window.rows.start, columns - window.columns.start
            corners = (
                corners + time_weight * window.values[:, np.asarray(member)[..., None], *cells]
            )
        is_valid = np.isfinite(corners)
        total = np.einsum("...i,...i->...", np.where(is_valid, corners, 0), weights)
        valid_weight = np.einsum("...i,...i->...", is_valid, weights)
        return total / np.where(valid_weight >= _MIN_VALID_WEIGHT, valid_weight, np.nan)

    def interpolate_members(
        self, time: np.datetime64, latitude: np.ndarray, longitude: np.ndarray
    ) -> np.ndarray:
        """Interpolate every member at one position: shape (variable, member)."""
        return self.interpolate(time, latitude, longitude, np.arange(self.member_count))

    def _locate_corners(
        self, latitude: np.ndarray, longitude: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return the rows, columns and weights of the surrounding cells, each (*position, 4)."""
        middle = (self.box.west + self.box.east) / 2
        longitude = wrap_longitude(
            longitude, self._longitude[0] if self.is_periodic else middle - 180
        )
        row, row_weight = _locate_on_axis(self._latitude, latitude)
        column, column_weight = _locate_on_axis(self._longitude, longitude)
        rows = np.stack([row, row, row + 1, row + 1], axis=-1)
        columns = np.stack([column, column + 1] * 2, axis=-1) % self._column_count
        weights = np.stack(
            [
                y * x
                for y in (1 - row_weight, row_weight)
                for x in (1 - column_weight, column_weight)
            ],
            axis=-1,
        )
        return rows, columns, weights

    def _get_time_weights(self, time: np.datetime64) -> dict[int, float]:
        times = self._times
        index = int(np.searchsorted(times, time, side="right")) - 1
        if not 0 <= index < len(times) - 1 or times[index] == time:
            return {max(index, 0): 1.0}
        fraction = float((time - times[index]) / (times[index + 1] - times[index]))
        return {index: 1 - fraction, index + 1: fraction}

    def _read_window(self, index: int, rows: np.ndarray, columns: np.ndarray) -> _Window:
        bounds = [(int(cells.min()), int(cells.max())) for cells in (rows, columns)]
        window = self._windows.get(index)
        if window is None or any(
            low < read.start or high >= read.stop
            for (low, high), read in zip(bounds, window[:2], strict=True)
        ):
            margin = self._margin_cells
            y, x = (slice(max(low - margin, 0), high + 1 + margin) for low, high in bounds)
            blocks = (v.isel(time=index, latitude=y, longitude=x).load() for v in self._variables)
            values = np.stack(
                [block.transpose(..., "latitude", "longitude").values for block in blocks]
            )
            shape = len(values), self.member_count, *values.shape[-2:]
            window = self._windows[index] = _Window(y, x, values.reshape(shape))
        return window


class CurrentField(MapInterpolator):
    """The eastward and northward current of a forecast, with its standard error and its coast."""

    def __init__(self, forecast: xr.Dataset, margin_degrees: float = 0) -> None:
        variable_set = get_variable_set(forecast)
        names = [variable_set.east, variable_set.north]
        super().__init__(forecast, names, margin_degrees)
        self.start, self.end = map(pd.Timestamp, self._times[[0, -1]])
        self.is_ensemble = "member" in forecast.dims
        std_names = [f"{name}_std" for name in names]
        has_std = not self.is_ensemble and all(name in forecast for name in std_names)
        self._std = MapInterpolator(forecast, std_names, margin_degrees) if has_std else None
        self._sea = forecast.variables.get("sea")
        self.land = clip_land(self.box)
        shapely.prepare(self.land)

    def interpolate_std(
        self, time: np.datetime64, latitude: np.ndarray, longitude: np.ndarray
    ) -> np.ndarray:
        """Interpolate `_std`, shape (2, *position). It is 0 where members hold the uncertainty."""
        if self._std is None:
            return np.zeros((2, *np.shape(latitude)))
        return np.nan_to_num(self._std.interpolate(time, latitude, longitude))

    def is_ashore(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """Whether each position is on the coastline's land, which has islands that grids lack."""
        is_inside = shapely.contains_xy(
            self.land, wrap_longitude(longitude, self.box.west), latitude
        )
        return is_inside & ~is_lake(latitude, longitude) if is_inside.any() else is_inside

    def is_land_cell(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """Whether `sea` has land beside each position. It tells a coast from a gap at sea."""
        if self._sea is None:
            return np.ones(latitude.shape, bool)
        rows, columns, _ = self._locate_corners(latitude, longitude)
        sea = self._sea.load().transpose(..., "latitude", "longitude").values
        return ~sea.reshape(-1, *sea.shape[-2:])[0, rows, columns].all(axis=-1)

    def check_time(self, time: pd.Timestamp, name: str) -> None:
        """Raise GeoDinoError if `time`, which `name` describes, is outside the forecast."""
        if not self.start <= time <= self.end:
            raise GeoDinoError(
                f"{name} is {time:%Y-%m-%d %H:%M} UTC, outside the forecast "
                f"({self.start:%Y-%m-%d %H:%M} to {self.end:%Y-%m-%d %H:%M}); choose a time "
                "within it."
            )

    def check_positions(
        self, time: np.datetime64, latitude: np.ndarray, longitude: np.ndarray, name: str
    ) -> None:
        """Raise GeoDinoError if a position, which `name` describes, has no current."""

        def refuse_any(is_invalid: np.ndarray, reason: str) -> None:
            if is_invalid.any():
                index = np.argmax(is_invalid)
                position = format_position(latitude.flat[index], longitude.flat[index])
                raise GeoDinoError(f"{name} at {position} {reason}.")

        refuse_any(
            ~self.contains(latitude, longitude) | ~(abs(longitude) <= 720),
            f"is outside the forecast ({self.box}); give latitude, then longitude, within it",
        )
        refuse_any(self.is_ashore(latitude, longitude), "is on land; give a position at sea")
        refuse_any(
            np.isnan(self.interpolate(time, latitude, longitude)).any(axis=0),
            "is on land or in a gap of the forecast's grid; give a position further out to sea",
        )


def _locate_on_axis(axis: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the node below each value, and the weight of the node above."""
    position = np.interp(values, axis, np.arange(len(axis)))
    below = np.minimum(position.astype(int), len(axis) - 2)
    return below, position - below
