"""Random windows of a training series, each split into a past and a future."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
import xarray as xr

from geodino.geo.variables import HISTORY_DAYS, detect_variable_set
from geodino.ocean.model.latent_grid import (
    ALIGNMENT_CELLS,
    PADDING_CELLS,
    SPACING_DEGREES,
    convert_latitude_to_row,
)
from geodino.ocean.model.state import HORIZON_DAYS

DAY = pd.Timedelta(days=1)
_WINDOW_CELLS = 96  # of the latent grid, padding included
_SPEED_EXPONENT = 1.5  # windows favour strong currents, as a pooled RMSE does


class WindowPair(NamedTuple):
    past: xr.Dataset  # what the forecaster sees
    future: xr.Dataset  # the truth, from the start day on


def find_start_days(days: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Return the days that another follows within the horizon."""
    return days[:-1][np.diff(days) <= HORIZON_DAYS * DAY]


def split_window(window: xr.Dataset, start: pd.Timestamp) -> WindowPair:
    """Split at the end of the day `start`, whose map is in both parts."""
    past, future = window.sel(time=slice(start)), window.sel(time=slice(start, None))
    if "obs" in window.dims:
        earlier = window.obs_time.values < (start + DAY).asm8
        past, future = past.isel(obs=earlier), future.isel(obs=~earlier)
    return WindowPair(past, future)


class WindowSampler:
    """Draws windows of canonical observations, which have a `sea` coordinate."""

    def __init__(self, observations: xr.Dataset) -> None:
        self.observations = observations
        self.days = observations.indexes["time"]
        weight = observations.sea.values * 1.0
        if "rms_speed" in observations.coords:
            weight *= observations.rms_speed.values**_SPEED_EXPONENT + 1e-9
        self._cumulative_weight = weight.cumsum()
        self._rows = convert_latitude_to_row(torch.tensor(observations.latitude.values)).numpy()

    def draw_window(
        self, rng: np.random.Generator, reverse: bool
    ) -> tuple[xr.Dataset, pd.Timestamp]:
        """Return a window around a start day, and that day.

        With `reverse`, time runs backwards and east and west are exchanged, as unforced flow can.
        """
        observations = self.observations
        cell = self._cumulative_weight.searchsorted(rng.random() * self._cumulative_weight[-1])
        row, column = divmod(int(cell), observations.sizes["longitude"])
        hemisphere = np.flatnonzero(self._rows * np.copysign(1, self._rows[row]) >= 0)
        rows = hemisphere[_choose_span(self._rows[hemisphere], self._rows[row])]
        positions = observations.longitude.values / SPACING_DEGREES
        window = observations.isel(
            latitude=slice(rows[0], rows[-1] + 1),
            longitude=_choose_span(positions, positions[column]),
        )
        starts = self.days[1:][np.diff(self.days) <= HORIZON_DAYS * DAY]
        starts = starts if reverse else find_start_days(self.days)
        start = starts[rng.integers(len(starts))]
        before, after = (HISTORY_DAYS - 1, HORIZON_DAYS)[:: -1 if reverse else 1]
        window = window.sel(time=slice(start - before * DAY, start + after * DAY))
        if "obs" in window.dims:
            window = _select_points(window)
        return _reverse_time(window, start) if reverse else window, start


def _choose_span(positions: np.ndarray, centre: float) -> slice:
    """Return the cells near `centre` that fill one latent window, given lattice `positions`."""
    width = _WINDOW_CELLS - 2 * PADDING_CELLS - 2
    low = max(min(centre - width / 2, positions[-1] - width), positions[0])
    low = round((low - PADDING_CELLS) / ALIGNMENT_CELLS) * ALIGNMENT_CELLS + PADDING_CELLS + 1
    return slice(*positions.searchsorted([low, low + width]).tolist())


def _select_points(window: xr.Dataset) -> xr.Dataset:
    inside = np.ones(window.sizes["obs"], bool)
    for name, extra in (("time", DAY.asm8), ("latitude", 0), ("longitude", 0)):
        values, axis = window[f"obs_{name}"].values, window[name].values
        inside &= (values >= axis[0]) & (values < axis[-1] + extra)
    return window.isel(obs=np.flatnonzero(inside))


def _reverse_time(window: xr.Dataset, start: pd.Timestamp) -> xr.Dataset:
    window = window.isel(time=slice(None, None, -1), longitude=slice(None, None, -1))
    if (north := detect_variable_set(window).north) in window:
        window = window.assign({north: -window[north]})
    return window.assign_coords(
        time=start + (start - window.indexes["time"]), longitude=-window.longitude.values
    ).copy(deep=True)
