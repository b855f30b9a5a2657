"""The interface of Geo-DINO and its ocean baselines."""

from typing import Protocol

import xarray as xr


class Forecaster(Protocol):
    """Maps a window of observations to daily maps."""

    @property
    def fingerprint(self) -> str:
        """Identifies the method and its weights; stored as a forecast's `model_hash`."""

    def __call__(self, window: xr.Dataset, days: int) -> xr.Dataset:
        """Forecast one window.

        Args:
            window: From `geodino.ingest.select`: in memory, already sparsified, and with no
                observation after the day of its last `time`, which is the start.
            days: The longest lead.

        Returns:
            The variables of `detect_variable_set(window).forecast`, in m/s and m, on
            ([member,] time, latitude, longitude): the window's grid at leads 0 to `days`, NaN
            where `window.sea` is false. Geo-DINO adds `<name>_std`, without `member`.
        """
