"""More observations never make the analysis worse, and the error bars follow the information."""

import logging

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import geodino
from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.ingest import list_observed_days
from geodino.nn import variational

START = pd.Timestamp("2005-06-20")


@pytest.fixture(scope="module")
def june():
    maps = geodino.open_sample("mediterranean").sel(longitude=slice(2, 8), latitude=slice(36.5, 40))
    return add_geostrophic_velocities(maps.load())


@pytest.fixture(scope="module")
def kuroshio():
    return geodino.open_sample().sel(longitude=slice(143, 151), latitude=slice(31, 38)).load()


def select_days(maps, offsets):
    return maps.sel(time=START + pd.to_timedelta(offsets, "D"))


def sample_points(maps, names, count, offsets, rng):
    """Return a table of the true values at random cells, on days `offsets` from the start."""
    table = select_days(maps, offsets)[list(names)].rename(names).to_dataframe().dropna()
    table = table.sample(count, random_state=rng).reset_index()
    table["longitude"] += np.linspace(-0.004, 0.004, count)  # rows on a grid would be a map
    return table[["time", "latitude", "longitude", *names.values()]]


def compute_start_error(truth, *inputs):
    """Return the RMSE on `START` of the forecast from the last day of `inputs`."""
    observations = geodino.open_observations(list(inputs))
    days = (START - list_observed_days(observations)[-1]).days
    forecast = observations.geodino.forecast(days=days).sel(time=START)
    error = forecast[["ugos", "vgos"]] - truth.sel(time=START)
    return float(np.sqrt((error.ugos**2 + error.vgos**2).mean()))


@pytest.mark.parametrize("seed", range(18))
def test_added_observations_never_raise_start_error(june, seed):
    rng = np.random.default_rng(seed)
    lag, names = rng.choice([0, 1, 2, 5]), [["adt"], ["ugos", "vgos"]][seed % 2]
    density = rng.choice([0.2, 0.5]) if lag == 0 else rng.choice([0.3, 1])
    thinned = june[names].geodino.sparsify(density, seed=seed)
    base = select_days(thinned, np.arange(-rng.choice([0, 2, 7]), 1) - lag)
    offsets = np.sort(rng.choice(np.arange(-13, 1), rng.integers(1, 6), replace=False))
    if seed % 3 == 0:
        count = rng.choice([1, 10, 200])
        inputs = base, sample_points(june, {"ugos": "uo", "vgos": "vo"}, count, offsets, rng)
    elif seed % 3 == 1:
        inputs = base, sample_points(june, {"adt": "adt"}, 800, offsets, rng)
    else:  # further maps, older or newer, of the western part
        added = select_days(thinned, offsets).where(thinned.longitude < rng.choice([3, 5, 9]))
        inputs = (base.combine_first(added),)
    assert compute_start_error(june, *inputs) < 1.1 * compute_start_error(june, base)


def test_dynamics_carry_maps_to_the_day_of_a_newer_drifter(june):
    maps = select_days(june[["ugos", "vgos"]], np.arange(-9, -1))
    fix = sample_points(june, {"ugos": "uo", "vgos": "vo"}, 1, [0], 0)
    expected = maps.geodino.forecast(days=4).sel(time=slice(START, None))
    actual = geodino.open_observations([maps, fix]).geodino.forecast(days=2)
    for name in ("ugos", "ugos_std"):
        np.testing.assert_allclose(actual[name], expected[name], atol=0.005)


def test_newer_tracks_improve_old_maps(june):
    maps = select_days(june[["adt"]], np.arange(-14, -7))
    tracks = sample_points(june, {"adt": "adt"}, 2000, np.arange(-4, 1), 0)
    assert compute_start_error(june, maps, tracks) < 0.9 * compute_start_error(june, maps)


def test_map_that_stops_early_keeps_its_currents(kuroshio):
    days = pd.date_range(end=START, periods=8, name="time")
    maps = xr.concat([kuroshio[["ugos", "vgos"]].isel(time=0, drop=True)] * 8, days)
    stopped = maps.where((maps.longitude < 149.5) | (maps.time < days[-3]))
    error = (stopped.geodino.reconstruct() - maps).sel(longitude=slice(149.5, None))
    assert error.ugos.std() < 0.25 * maps.ugos.std()


def test_analysis_fits_fast_drifters(kuroshio):
    """The misfit is about the stated error of a drifter, 0.12 m/s."""
    table = kuroshio[["ugos", "vgos"]].rename(ugos="uo", vgos="vo").to_dataframe().reset_index()
    table = table.assign(speed=np.hypot(table.uo, table.vo)).nlargest(200, "speed")[::20]
    table = table[["time", "latitude", "longitude", "uo", "vo"]]
    fitted = geodino.open_observations(table).geodino.reconstruct().isel(time=0)
    fitted = fitted.interp({n: table[n].to_xarray() for n in ("latitude", "longitude")})
    assert np.sqrt(np.mean([(fitted[n].values - table[n]) ** 2 for n in ("uo", "vo")])) < 0.15


def test_sea_across_land_is_not_forecast():
    maps = geodino.open_sample()[["ugos", "vgos"]].sel(longitude=slice(-88, -76))
    maps = maps.sel(latitude=slice(6, 14)).load()
    pacific = maps.where((maps.latitude < 9.5) & (maps.longitude < -83.5))
    forecast = pacific.geodino.reconstruct().ugos.isel(time=0)
    assert forecast.sel(latitude=7.5, longitude=-82.6, method="nearest").notnull()
    assert forecast.sel(latitude=10.4, longitude=-82.6, method="nearest").isnull()


def test_solver_warns_when_it_does_not_converge(kuroshio, monkeypatch, caplog):
    with caplog.at_level(logging.WARNING):
        kuroshio.geodino.reconstruct(density=0.3)
        assert "tolerance" not in caplog.text
        monkeypatch.setattr(variational, "MAX_ITERATIONS", 3)
        kuroshio.geodino.reconstruct(density=0.3)
    assert "did not reach tolerance" in caplog.text


def test_std_covers_error_of_coarse_heights(june):
    forecast = select_days(june[["adt"]], [0]).thin(latitude=6, longitude=6).geodino.reconstruct()
    error = abs(forecast.ugos - june.ugos)
    assert 0.45 < (error < forecast.ugos_std).sum() / error.notnull().sum() < 0.9


def test_std_of_one_drifter_approaches_climatology(kuroshio):
    truth = kuroshio.isel(time=0)
    at = truth.sel(latitude=35.6, longitude=147.4, method="nearest")
    fix = {
        "time": at.time.values,
        "lat": 35.6,
        "lon": 147.4,
        "u": at.ugos.item(),
        "v": at.vgos.item(),
    }
    forecast = geodino.open_observations(pd.DataFrame([fix])).geodino.reconstruct().isel(time=0)
    error = abs(
        forecast.uo - truth.ugos.interp(latitude=forecast.latitude, longitude=forecast.longitude)
    )
    assert (error < forecast.uo_std).mean() > 0.5
    assert forecast.uo_std.max() < 1
