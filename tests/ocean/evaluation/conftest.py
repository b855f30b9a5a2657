import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.ocean.inference.cf import add_cf_metadata

START = pd.Timestamp("2024-01-01")


class AnalyticOcean:
    """Eddies that drift west across the dateline, known at every position and time."""

    @staticmethod
    def compute_height(time, latitude, longitude):
        days = (time - START.to_datetime64()) / np.timedelta64(1, "D")
        return (
            0.2
            * np.sin(2 * np.pi * latitude / 3)
            * np.sin(2 * np.pi * (longitude + 0.05 * days) / 4)
        )

    def make_maps(self, days, first=0, spacing=0.25, name="adt"):
        grid = xr.Dataset(
            coords={
                "time": pd.date_range(START + pd.Timedelta(days=first), periods=days, unit="ns"),
                "latitude": np.arange(30 + spacing / 2, 38, spacing),
                "longitude": np.arange(176 + spacing / 2, 184, spacing),
            }
        )
        height = self.compute_height(grid.time, grid.latitude, grid.longitude).transpose(
            *grid.coords
        )
        return grid.assign({name: height.assign_attrs(units="m")})

    def make_tracks(self, days, per_day=150, name="adt"):
        rng, size = np.random.default_rng(0), days * per_day
        positions = {
            "time": (START + pd.to_timedelta(rng.integers(0, days * 86400, size), "s")).values,
            "latitude": rng.uniform(30.2, 37.8, size),
            "longitude": rng.uniform(176.2, 183.8, size),
        }
        height = ("obs", self.compute_height(**positions), {"units": "m"})
        return xr.Dataset({name: height}, {axis: ("obs", at) for axis, at in positions.items()})

    def make_perfect_forecast(self, days=4, name="adt"):
        return add_cf_metadata(
            add_geostrophic_velocities(self.make_maps(days + 1, name=name)), START, xr.Dataset()
        )


@pytest.fixture(scope="session")
def ocean():
    return AnalyticOcean()
