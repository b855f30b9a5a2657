import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.ingest import normalise


@pytest.mark.parametrize("names", [["ugosa", "vgosa"], ["ugosa", "vgosa", "sla"]])
def test_mdt_adds_mean_current_to_velocity_anomalies(names):
    axes = {"latitude": np.arange(30, 35, 0.25), "longitude": np.arange(150, 155, 0.25)}
    surface = xr.Dataset(coords=axes)
    mdt = (0.02 * (surface.longitude - 150) - 0.1 * (surface.latitude - 30)).assign_attrs(units="m")
    noise = np.random.default_rng(0).normal(0, 0.01, (1, 20, 20))
    maps = xr.Dataset(
        {
            name: (("time", *axes), 0.1 + noise, {"units": "m" if name == "sla" else "m/s"})
            for name in names
        },
        axes | {"time": pd.to_datetime(["2024-03-01"])},
    )
    absolute = normalise(maps, variables="ugosa,vgosa", mdt=mdt)
    angle = np.radians(maps.latitude)
    factor = 9.81 / (2 * 7.292e-5 * np.sin(angle)) / 111_195
    np.testing.assert_allclose(absolute.ugos, maps.ugosa + 0.1 * factor, atol=3e-4)
    np.testing.assert_allclose(absolute.vgos, maps.vgosa + 0.02 * factor / np.cos(angle), atol=3e-4)
