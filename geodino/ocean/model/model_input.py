"""A window of observations as the model sees it: tensors, in the northern hemisphere."""

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor
from torch.nn import functional as F

from geodino.geo.earth import EQUATORIAL_LATITUDE
from geodino.geo.variables import TOTAL, detect_variable_set, get_auxiliary_height
from geodino.ocean.model.analysis import ObservationBatch, Quantity
from geodino.ocean.model.latent_grid import MAX_LATITUDE, LatentGrid, evaluate_spline
from geodino.ocean.model.state import LATENT_DAYS

QUANTITIES: tuple[Quantity, ...] = ("east", "north", "height")
MAP_ERROR = {"east": 0.01, "north": 0.01, "height": 0.002}  # m/s and m
# Multiplies the observation error where |latitude| < 5°. Velocities there are divergent, and
# fitting them with a non-divergent field creates spurious currents in unobserved cells.
_EQUATORIAL_ERROR_INFLATION = 10.0
_OUTSIDE_INDEX = -9  # far enough beyond a grid's edge for any interpolation to give 0


class ModelInput:
    """A window with a latent grid over it.

    Args:
        window: Canonical observations, from `geodino.ingest.select`.
        sign: 1, or -1 to mirror the window about the equator.

    Attributes:
        maps: The latest maps, (day, observed quantity, latitude, longitude), NaN in gaps.
        map_days: Their days. Day 0 is that of the last map or, with no map, the start day.
        lag_days: The days from day 0 to the start day.
        auxiliary_height: (day, latitude, longitude), if maps of velocity carry one; else None.
        points: The scattered observations.
    """

    def __init__(self, window: xr.Dataset, sign: int) -> None:
        self.window, self.sign, self.variables = window, sign, detect_variable_set(window)
        self._true_latitude = sign * torch.tensor(window.latitude.values, dtype=torch.float64)
        self.sea = torch.tensor(window.sea.values) & (self._true_latitude <= MAX_LATITUDE)[:, None]
        self.latitude = self._true_latitude.clamp(max=MAX_LATITUDE)
        self.longitude = torch.tensor(window.longitude.values, dtype=torch.float64)
        self.grid = LatentGrid.cover_points(self.latitude, self.longitude)
        self.rows, self.columns = self.grid.locate_points(self.latitude, self.longitude)
        self.signs = torch.tensor([1.0, sign, 1.0])[:, None, None]
        self.channels = slice(2, 3) if self.variables.height else slice(0, 2)

        self.names = list_forecast_variables(window)
        stacked, times = self.stack_maps(window), window.time.values
        maps = stacked[:, self.channels]
        latest = maps.isfinite().flatten(1).any(dim=1).nonzero()[-LATENT_DAYS:, 0]
        self.has_maps = bool(len(latest))
        self._day_zero = times[latest[-1] if self.has_maps else -1]
        days = self.convert_to_days(times)
        self.maps, self.map_days, self.lag_days = maps[latest], days[latest], int(days[-1])
        self.auxiliary_height = stacked[latest, 2] if get_auxiliary_height(window) else None
        self.has_coarse_heights = bool(self.variables.height) and "refined" in window.attrs
        self.points = self.extract_points(window)

    @property
    def is_observed(self) -> bool:
        return self.has_maps or bool(self.points)

    @property
    def prior_name(self) -> str:
        if not self.has_maps:
            return "points"
        if self.variables.height:
            return "height"
        return "total" if self.variables == TOTAL else "geostrophic"

    def is_unbalanced(self, latitude: Tensor) -> Tensor:
        """Tell where maps of geostrophic currents come from other equations than geostrophy."""
        return (latitude.abs() < EQUATORIAL_LATITUDE) & (self.prior_name == "geostrophic")

    def convert_to_days(self, times: np.ndarray) -> Tensor:
        return torch.tensor((times - self._day_zero) / np.timedelta64(1, "D")).float()

    def stack_maps(self, maps: xr.Dataset) -> Tensor:
        """Return (time, 3, latitude, longitude): east, north and height, NaN where absent."""
        stacked = torch.full((maps.sizes["time"], 3, *self.sea.shape), torch.nan)
        for channel, name in enumerate(self.names):
            if name in maps:
                stacked[:, channel] = torch.tensor(maps[name].values)
        return stacked.mul_(self.signs).masked_fill_(~self.sea, torch.nan)

    def unstack_maps(self, stacked: Tensor, suffix: str = "") -> xr.Dataset:
        """Invert `stack_maps` for leads 0, 1, ..., with or without a member axis in front."""
        dims = ("member", "time", "latitude", "longitude")[1 - stacked.ndim :]
        time = pd.date_range(self.window.time.values[-1], periods=stacked.shape[-4], unit="ns")
        channels = (stacked if suffix or self.sign == 1 else stacked * self.signs).unbind(-3)
        return xr.Dataset(
            {
                name + suffix: (dims, channel.numpy())
                for name, channel in zip(self.names, channels, strict=False)
            },
            {"time": time, "latitude": self.window.latitude, "longitude": self.window.longitude},
        )

    def extract_cells(self, maps: Tensor) -> list[ObservationBatch]:
        """Return the valid cells of `maps`, which is shaped as the attribute of that name."""
        row, column = maps.isfinite().flatten(0, 1).any(dim=0).nonzero().T
        latitude, longitude = self.latitude[row], self.longitude[column]
        inflation = torch.where(self.is_unbalanced(latitude), _EQUATORIAL_ERROR_INFLATION, 1)
        values = maps[..., row, column].permute(1, 2, 0)
        return [
            ObservationBatch(name, latitude, longitude, value, MAP_ERROR[name] * inflation[:, None])
            for name, value in zip(QUANTITIES[self.channels], values, strict=True)
            if len(row)
        ]

    def extract_points(self, window: xr.Dataset) -> list[ObservationBatch]:
        """Return the scattered observations of `window` that lie on the latent grid."""
        if "obs" not in window.dims:
            return []
        latitude = self.sign * torch.tensor(window.obs_latitude.values, dtype=torch.float64)
        longitude = torch.tensor(window.obs_longitude.values, dtype=torch.float64)
        day = self.convert_to_days(window.obs_time.values)
        inside = self.grid.contains_points(latitude, longitude)
        sources: list[tuple[Quantity, str, str, int]] = [
            ("east", "obs_uo", "obs_velocity_error", 1),
            ("north", "obs_vo", "obs_velocity_error", self.sign),
            ("height", "obs_adt" if "obs_adt" in window else "obs_sla", "obs_height_error", 1),
        ]
        batches = []
        for quantity, name, error_name, sign in sources:
            if name in window:
                value, error = (torch.tensor(window[n].values).float() for n in (name, error_name))
                kept = inside & value.isfinite()
                columns = latitude, longitude, sign * value[:, None], error[:, None], day
                batches.append(ObservationBatch(quantity, *(column[kept] for column in columns)))
        return [batch for batch in batches if len(batch.value)]

    def evaluate_height(self, height: Tensor) -> Tensor:
        """Evaluate a latent height (..., y, x) as (..., 3, latitude, longitude)."""
        return evaluate_spline(height, self.rows, self.columns, self.latitude)

    def regrid_to_input(self, field: Tensor) -> Tensor:
        """Interpolate (..., y, x) on the latent grid to the window's cells."""
        return interpolate_bilinear(field, self.rows, self.columns)

    def regrid_to_latent(self, field: Tensor, extend: bool = False) -> Tensor:
        """Interpolate (..., latitude, longitude) to the latent grid.

        Beyond the window the result is 0 or, with `extend`, the value at the edge.
        """
        outside = None if extend else _OUTSIDE_INDEX

        def find_indices(nodes: Tensor, cells: Tensor) -> Tensor:
            cells, order = cells.sort()
            return torch.tensor(np.interp(nodes, cells, order, left=outside, right=outside))

        rows = find_indices(self.grid.latitude, self._true_latitude)
        return interpolate_bilinear(field, rows, find_indices(self.grid.longitude, self.longitude))


def list_forecast_variables(window: xr.Dataset) -> list[str]:
    """Return the names of the eastward and northward velocity and, if there is one, the height."""
    return [*detect_variable_set(window).forecast, *filter(None, [get_auxiliary_height(window)])]


def interpolate_bilinear(field: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Interpolate (..., y, x) on the product of fractional `rows` and `columns`; 0 outside."""
    y, x = (
        (2 * index + 1) / size - 1
        for index, size in zip((rows, columns), field.shape[-2:], strict=True)
    )
    positions = torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1).float()[None]
    flat = field.float().reshape(1, -1, *field.shape[-2:])
    interpolated = F.grid_sample(flat, positions, align_corners=False)
    return interpolated.view(*field.shape[:-2], len(y), len(x))
