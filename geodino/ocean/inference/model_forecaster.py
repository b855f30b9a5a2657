"""The `Forecaster` of an `OceanModel`, which runs once for each hemisphere of a window."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
import xarray as xr

from geodino.nn.weights import hash_weights
from geodino.ocean.inference.tile_blending import blend_values
from geodino.ocean.model.encoder import Encoding
from geodino.ocean.model.model import WEIGHTS_SCHEMA, OceanModel
from geodino.ocean.model.model_input import ModelInput, list_forecast_variables

_AXES = ("latitude", "longitude")
_TRAINED_DEGREES = 0.25  # the coarsest spacing of most training data
_OVERLAP_DEGREES = 2.0  # the hemispheres' forecasts are blended within this of the equator


@dataclass(frozen=True)
class EncodedWindow:
    window: xr.Dataset
    hemispheres: list[Encoding]  # those that have observations


@dataclass(frozen=True)
class ModelForecaster:
    model: OceanModel
    members: int = 0
    seed: int = 0

    @cached_property
    def fingerprint(self) -> str:
        return hash_weights(self.model, WEIGHTS_SCHEMA)

    @cached_property
    def encoder_key(self) -> str:
        """Forecasters with equal keys can share the result of `encode`."""
        return hash_weights(self.model.encoder)

    def __call__(self, window: xr.Dataset, days: int) -> xr.Dataset:
        return self.forecast_from(self.encode(window), days)

    @torch.inference_mode()
    def encode(self, window: xr.Dataset) -> EncodedWindow:
        refined = _refine_coarse_grid(window)
        latitude = refined.latitude.values
        inputs = [
            ModelInput(refined.isel(latitude=sign * latitude > -2 * _OVERLAP_DEGREES), sign)
            for sign in (1, -1)
            if (sign * latitude >= 0).any()
        ]
        return EncodedWindow(window, [self.model.encoder(i) for i in inputs if i.is_observed])

    @torch.inference_mode()
    def forecast_from(self, encoded: EncodedWindow, days: int) -> xr.Dataset:
        parts = [
            self.model.forecast_from(encoding, days, self.members, self.seed).reindex(
                {name: encoded.window[name].values for name in _AXES}, copy=False
            )
            for encoding in encoded.hemispheres
        ]
        if not parts:
            return self._make_empty_forecast(encoded.window, days)
        return parts[0] if len(parts) == 1 else _blend_hemispheres(*parts)

    def _make_empty_forecast(self, window: xr.Dataset, days: int) -> xr.Dataset:
        time = pd.date_range(window.time.values[-1], periods=days + 1, unit="ns")
        empty = xr.DataArray(np.float32("nan"), [("time", time), window.latitude, window.longitude])
        mean = empty.expand_dims(member=self.members) if self.members else empty
        names = list_forecast_variables(window)
        return xr.Dataset(dict.fromkeys(names, mean) | {f"{name}_std": empty for name in names})


def _refine_coarse_grid(window: xr.Dataset) -> xr.Dataset:
    """Insert unobserved cells into a coarse grid, so that the model sees how much it lacks."""
    axes = {}
    for name in _AXES:
        axis = window[name].values
        if len(axis) > 1 and (factor := round(np.diff(axis).mean() / _TRAINED_DEGREES)) > 1:
            fractions = np.arange((len(axis) - 1) * factor + 1) / factor
            axes[name] = np.interp(fractions, np.arange(len(axis)), axis)
    if not axes:
        return window
    sea = window.sea.reset_coords(drop=True).reindex(axes, method="nearest")
    return window.drop_vars("sea").reindex(axes).assign_coords(sea=sea).assign_attrs(refined=1)


def _blend_hemispheres(north: xr.Dataset, south: xr.Dataset) -> xr.Dataset:
    fraction = (south.latitude.values[:, None] / (-2 * _OVERLAP_DEGREES) + 0.5).clip(0, 1)
    return north.map(
        lambda field: field.copy(
            data=blend_values(
                field.values,
                south[field.name].values,
                fraction.astype("f4"),
                "member" in field.dims,
            )
        )
    )
