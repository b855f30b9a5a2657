import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.ocean.inference.cf import add_cf_metadata

START = pd.Timestamp("2026-03-01")


def build_forecast(
    compute_maps, bbox=(150, 156, 30, 35), *, days=5, spacing=0.25, std=0.1, offsets=None
):
    """A forecast from `compute_maps(day, latitude, longitude)`; `offsets` are added per member."""
    west, east, south, north = bbox
    coords = {
        "latitude": np.arange(south + spacing / 2, north, spacing),
        "longitude": np.arange(west + spacing / 2, east, spacing),
    }
    grid = np.meshgrid(np.arange(days + 1.0), *coords.values(), indexing="ij")
    maps, dims = xr.Dataset(coords=coords), ("time", *coords)
    for name, values in compute_maps(*grid).items():
        values = (values + 0 * grid[0]).astype(np.float32)
        maps[f"{name}_std"] = dims, 0 * values + std
        maps[name] = dims, values
        if offsets is not None:
            maps[name] = xr.DataArray(np.float32(offsets), dims="member") + maps[name]
    maps.coords["sea"] = (
        dims[1:],
        np.isfinite(sum(maps[name].values for name in maps if name.endswith("_std"))[0]),
    )
    observations = xr.Dataset(attrs={"source": "an analytic flow"})
    return add_cf_metadata(maps, START, observations).assign_attrs(region="box", model_hash="0")


@pytest.fixture
def make_forecast():
    return build_forecast


@pytest.fixture
def make_uniform_forecast():
    def make(east, north, *args, **options):
        return build_forecast(lambda *_: {"ugos": east, "vgos": north}, *args, **options)

    return make
