import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.geo.variables import detect_variable_set
from geodino.ocean.inference import forecast as inference


class StubForecaster:
    """Repeats the start day's map, so that tiling is tested without a model."""

    fingerprint = "stub"

    def __init__(self):
        self.windows = []
        self.transform = lambda maps: maps

    def __call__(self, window, days):
        self.windows.append(window)
        last = window[list(detect_variable_set(window).observed)].isel(time=-1, drop=True)
        return self.transform(last.expand_dims(time=days + 1))


@pytest.fixture
def stub(monkeypatch):
    forecaster = StubForecaster()
    monkeypatch.setattr(inference, "load_forecaster", lambda *_, **__: forecaster)
    return forecaster


@pytest.fixture
def globe():
    """Two days of smooth flow at 1°, with one continent that is larger than a tile."""
    latitude, longitude = np.arange(-89.5, 90), np.arange(0.0, 360)
    sea = (latitude[:, None] < 26) | (longitude < 32) | (longitude > 112)
    phase = np.radians(7 * longitude + 11 * latitude[:, None]) + np.arange(4).reshape(2, 2, 1, 1)
    noise = np.random.default_rng(0).uniform(-0.01, 0.01, phase.shape)
    flow = np.where(sea, 0.3 * np.sin(phase) + noise, np.nan).astype(np.float32)
    dims = ("time", "latitude", "longitude")
    return xr.Dataset(
        {"ugos": (dims, flow[0]), "vgos": (dims, flow[1])},
        {
            "time": pd.date_range("2020-01-01", periods=2, unit="ns"),
            "latitude": latitude,
            "longitude": longitude,
            "sea": (dims[1:], sea),
        },
        {"source": "a synthetic globe", "credit": "nobody"},
    )
