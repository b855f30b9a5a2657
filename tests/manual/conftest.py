import numpy as np
import pandas as pd
import pytest
import xarray as xr

import geodino


@pytest.fixture(scope="session")
def user_files(tmp_path_factory):
    """A directory with the files that the manual's examples name, on a patch of the Kuroshio."""
    directory = tmp_path_factory.mktemp("user")
    patch = geodino.open_sample().sel(longitude=slice(143, 150), latitude=slice(31, 37))
    patch = patch.isel(time=0, drop=True).drop_attrs(deep=False).drop_encoding().load()
    days = pd.date_range("2026-02-26", "2026-03-09", name="time")
    maps = xr.concat([patch.roll(longitude=-(day // 3)) for day in range(len(days))], days)
    (directory / "maps").mkdir()
    for day in days:
        maps.sel(time=[day]).to_netcdf(directory / "maps" / f"{day:%F}.nc")
    maps.to_netcdf(directory / "maps.nc")
    maps.rename(ugos="east", vgos="north").drop_attrs().to_netcdf(directory / "model.nc")
    geodino.write_forecast(maps.geodino.forecast(date="2026-03-01"), directory / "forecast.nc")

    random = np.random.default_rng(0)
    points = maps.isel({d: ("obs", random.integers(n, size=2000)) for d, n in maps.sizes.items()})
    heights = (0.1 * points.ugos).drop_attrs().rename("sla")
    heights.to_netcdf(directory / "tracks.nc")
    heights.drop_vars("time").to_netcdf(directory / "swath.nc")
    xr.ones_like(patch.ugos).drop_attrs().rename("mdt").to_netcdf(directory / "mdt.nc")
    drifters = points.isel(obs=slice(200)).rename(ugos="uo", vgos="vo").to_dataframe()
    drifters.to_csv(directory / "drifters.csv", index_label="id")
    (directory / "route.csv").write_text(
        "name,latitude,longitude\nA,32,144\nB,35,146\nC,35.5,149\n"
    )
    calm = xr.zeros_like(maps.ugos).drop_attrs()
    xr.Dataset({"u10": calm + 5, "v10": calm - 3}).to_netcdf(directory / "wind.nc")
    return directory
