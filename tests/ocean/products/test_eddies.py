import json

import numpy as np
import pandas as pd
import pytest
import shapely

from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.ocean.products.eddies import detect_eddies
from geodino.ocean.products.eddies_io import write_eddies
from geodino.ocean.products.height import choose_front_level, compute_height, trace_front

SCALE_DEGREES = 0.6


def compute_gaussian(y, x, latitude, longitude):
    east = ((x - longitude + 180) % 360 - 180) * np.cos(np.radians(latitude))
    return np.exp(-(east**2 + (y - latitude) ** 2) / (2 * SCALE_DEGREES**2))


@pytest.fixture
def make_dipole(make_forecast):
    """A low of 0.3 m that crosses the dateline westwards, and a fixed high of 0.2 m."""

    def make(latitude, west=175, east=188):
        def compute_maps(day, y, x):
            low = compute_gaussian(y, x, latitude, 180.15 - 0.1 * day)
            return {"adt": 0.2 * compute_gaussian(y, x, latitude, 184.3) - 0.3 * low}

        bbox = west, east, latitude - 3, latitude + 3
        forecast = add_geostrophic_velocities(make_forecast(compute_maps, bbox, days=2))
        return forecast.assign(ugos_std=forecast.adt_std, vgos_std=forecast.adt_std)

    return make


@pytest.mark.parametrize("latitude", [35.1, -35.1])
@pytest.mark.parametrize("dropped", [[], ["adt"]], ids=["height", "velocities"])
def test_gaussian_eddies_are_located_and_tracked(make_dipole, latitude, dropped):
    eddies = detect_eddies(make_dipole(latitude).drop_vars(dropped))
    assert eddies.polarity.values.tolist() == ["cyclonic", "anticyclonic"] * 3
    assert eddies.track.values.tolist() == [0, 1] * 3
    np.testing.assert_allclose(eddies.longitude[::2], [180.15, 180.05, 179.95], atol=0.02)
    np.testing.assert_allclose(eddies.latitude, latitude, atol=0.02)
    np.testing.assert_allclose(eddies.amplitude, [0.3, 0.2] * 3, rtol=0.1)
    angular_velocity = 9.81 / 8.386e-5 * 0.3 / (SCALE_DEGREES * 111_195) ** 2
    assert eddies.position_std_km[0] == pytest.approx(0.1 / angular_velocity / 1000, rel=0.2)


def test_eddy_on_seam_of_global_grid_is_found_once(make_dipole):
    eddies = detect_eddies(make_dipole(35.1, -180, 180))
    assert eddies.track.values.tolist() == [0, 1] * 3


def test_noise_on_eddy_does_not_split_it(make_dipole):
    forecast = make_dipole(35.1)
    forecast["adt"] = forecast.adt.clip(max=0.15)
    forecast["adt"] += np.random.default_rng(0).uniform(0, 0.01, forecast.adt.shape)
    assert detect_eddies(forecast).sizes["eddy"] == 6


def test_geojson_is_cut_at_antimeridian(make_dipole, tmp_path):
    eddies = detect_eddies(make_dipole(35.1))
    for _ in range(2):
        write_eddies(eddies, tmp_path / "a.geojson")
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    low, high = (shapely.geometry.shape(feature["geometry"]) for feature in features[:2])
    assert low.is_valid
    assert shapely.contains_xy(low, [179.9, -179.9, 0], 35.1).tolist() == [True, True, False]
    assert high.exterior.is_ccw
    assert shapely.contains_xy(high, -175.7, 35.1)
    assert [feature["properties"]["kind"] for feature in features] == ["eddy"] * 6 + ["track"] * 2


def test_forecast_without_eddies_gives_empty_files(make_uniform_forecast, tmp_path):
    eddies = detect_eddies(make_uniform_forecast(0.5, 0.0))
    for name in ("a.csv", "a.csv", "a.geojson"):
        write_eddies(eddies, tmp_path / name)
    assert pd.read_csv(tmp_path / "a.csv").empty
    assert json.loads((tmp_path / "a.geojson").read_text())["features"] == []


def test_default_front_follows_jet_axis(make_forecast):
    forecast = make_forecast(lambda day, y, x: {"uo": np.exp(-4 * (y - 32) ** 2), "vo": 0})
    height = compute_height(forecast)
    front = trace_front(height, choose_front_level(height))[0]
    np.testing.assert_allclose(shapely.get_coordinates(front)[:, 1], 32, atol=0.15)
