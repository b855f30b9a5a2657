"""What a forecast with the bundled weights promises, on the bundled maps."""

import numpy as np
import pytest
import torch
import xarray as xr

import geodino
from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.ocean.inference import forecast as inference
from geodino.ocean.inference.options import ForecastOptions
from geodino.ocean.inference.registry import METHODS
from geodino.ocean.model.model import DEFAULT_WEIGHTS_PATH, load_model, save_model

EXTENSION = (142, 156, 29, 40)
ALGERIAN_BASIN = (0, 9, 36, 41)


@pytest.fixture(scope="module")
def global_map():
    return geodino.open_sample().load()


@pytest.fixture(scope="module")
def june():
    return geodino.open_sample("mediterranean").load()


@pytest.fixture(scope="module")
def forecast(global_map):
    return global_map.geodino.forecast(bbox=EXTENSION, density=0.5)


def compute_rms_speed(maps):
    return np.sqrt((maps.ugos**2 + maps.vgos**2).mean(["latitude", "longitude"])).values


def test_lead_0_equals_full_input(global_map):
    today = global_map.geodino.forecast(bbox=EXTENSION, days=1)
    for name in ("ugos", "vgos"):
        np.testing.assert_array_equal(*xr.align(today[name][:1], global_map[name]))


@pytest.mark.parametrize("density", [0.1, 0.3, 0.5])
def test_reconstruction_beats_cubic_interpolation(global_map, density):
    model_error, cubic = (
        compute_rms_speed(
            inference.run_forecast(
                global_map, ForecastOptions(bbox=EXTENSION, density=density, days=0, method=method)
            )
            - global_map
        )
        for method in ("geodino", "persistence")
    )
    assert model_error < 0.65 * cubic


def test_reconstruction_handles_divergent_equatorial_flow(global_map):
    error = global_map.geodino.reconstruct(bbox=(160, 179, -15, 15), density=0.5) - global_map
    assert compute_rms_speed(error) < 0.018
    assert compute_rms_speed(error.sel(latitude=slice(7, None))) < 0.012


def test_mirrored_input_gives_mirrored_forecast(global_map):
    def mirror_maps(maps):
        maps = maps.assign(vgos=maps.vgos.copy(data=-maps.vgos.values))
        return maps.assign_coords(latitude=-maps.latitude.values).sortby("latitude")

    global_map = global_map.geodino.sparsify(
        1
    )  # brings its own land, which is then mirror_maps too
    north = global_map.geodino.forecast(bbox=EXTENSION, days=5)
    south = mirror_maps(mirror_maps(global_map).geodino.forecast(bbox=(142, 156, -40, -29), days=5))
    for name in ("ugos", "vgos", "vgos_std"):
        np.testing.assert_allclose(south[name], north[name], atol=1e-3)


@pytest.mark.parametrize(
    "part",
    [
        "network.down.0.0.mix",
        "network.up.2.0.mix",
        "network.attention.query_key_value",
    ],
)
def test_zeroing_submodule_changes_forecast(global_map, forecast, part, tmp_path):
    model = load_model(DEFAULT_WEIGHTS_PATH)
    torch.nn.init.zeros_(model.dynamics.get_submodule(part).weight)
    save_model(model, path := tmp_path / "without.safetensors")
    without = global_map.geodino.forecast(bbox=EXTENSION, density=0.5, days=7, model=path)
    assert compute_rms_speed(without - forecast)[7] > 0.005 * compute_rms_speed(forecast)[7]


def test_small_box_matches_its_region(global_map, forecast):
    box = global_map.geodino.forecast(bbox=(146, 151, 32, 37), density=0.5)
    assert compute_rms_speed(box - forecast)[7] < 0.05 * compute_rms_speed(box)[7]


def test_30_day_forecast_keeps_energy(global_map):
    speed = compute_rms_speed(global_map.geodino.forecast(bbox=EXTENSION, density=0.5, days=30))
    assert ((speed / speed[0]) ** 2 > 0.5).all()
    assert ((speed / speed[0]) ** 2 < 1.2).all()


def test_velocities_cross_the_equator_and_heights_give_none_near_it(global_map, june):
    box = (-30, -20, -8, 8)
    assert global_map.geodino.forecast(bbox=box, density=0.5, days=3).ugos.notnull().all()
    heights = (
        global_map[["ugos"]].rename(ugos="adt").drop_attrs().geodino.forecast(bbox=box, days=3)
    )
    assert heights.adt.notnull().all()
    assert (heights.ugos.notnull() == (abs(heights.latitude) >= 5)).all()


def test_std_grows_with_lead_and_in_gaps(global_map, forecast):
    assert (forecast.ugos_std.diff("time") >= 0).all()
    assert forecast.ugos_std[10].mean() > 2 * forecast.ugos_std[1].mean()
    hole = (abs(global_map.longitude - 149) < 1.5) & (abs(global_map.latitude - 34) < 1.5)
    holed = global_map.where(~hole).geodino.forecast(bbox=EXTENSION, density=0.5, days=1)
    growth = (holed.ugos_std / forecast.ugos_std).sel(longitude=149, latitude=34, method="nearest")
    assert (growth > 2).all()


def test_members_depend_on_seed_and_match_std(global_map):
    first, again, other = (
        global_map.geodino.forecast(bbox=EXTENSION, days=7, members=6, seed=seed)
        for seed in (0, 0, 1)
    )
    xr.testing.assert_equal(first, again)
    assert first.ugos.dims == ("member", "time", "latitude", "longitude")
    assert not np.allclose(first.ugos[:, 7], other.ugos[:, 7], equal_nan=True)
    spread = first.ugos[:, 7].var("member", ddof=1).mean() / (first.ugos_std[7] ** 2).mean()
    assert 0.6 < spread**0.5 < 1.5


def test_forecast_ignores_maps_after_start(june):
    options = {"bbox": ALGERIAN_BASIN, "date": "2005-06-15", "density": 0.5, "days": 3}
    changed = june.assign(adt=june.adt.where(june.time <= np.datetime64("2005-06-15"), -june.adt))
    xr.testing.assert_equal(june.geodino.forecast(**options), changed.geodino.forecast(**options))


def test_day_7_error_is_lowest_of_all_methods(june):
    methods = [method for method in METHODS if method != "oi"]
    scores = june.geodino.sweep(
        bbox=ALGERIAN_BASIN, densities=0.5, methods=methods, start="2005-06-10", every=6, days=7
    )
    ratio = scores.rmse_ratio.sel(lead=7).squeeze().to_series()
    assert set(ratio.index) == set(methods)
    assert ratio.idxmin() == "geodino"
    assert ratio["geodino"] < 0.9


def test_forecast_velocities_are_those_of_the_forecast_height(june):
    maps = june.geodino.forecast(bbox=ALGERIAN_BASIN, days=3)
    inner = {"latitude": slice(4, -4), "longitude": slice(4, -4)}
    np.testing.assert_allclose(
        add_geostrophic_velocities(maps[["adt"]]).ugos[inner], maps.ugos[inner], atol=1e-5
    )
