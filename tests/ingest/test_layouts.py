"""What a forecaster sees does not depend on how its input was laid out."""

import functools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.geo.regions import Box
from geodino.geo.sampling import sparsify_observations
from geodino.geo.variables import ATTRIBUTES
from geodino.ingest import normalise, open_observations, select
from geodino.ocean.inference.forecast import run_forecast
from geodino.ocean.inference.options import ForecastOptions


def reverse_latitudes(maps):
    return maps.isel(latitude=slice(None, None, -1))


def start_longitudes_at_0(maps):
    return maps.assign_coords(longitude=maps.longitude % 360).sortby("longitude")


def start_longitudes_at_minus_180(maps):
    return maps.assign_coords(longitude=(maps.longitude + 180) % 360 - 180).sortby("longitude")


def add_360_to_longitudes(maps):
    return maps.assign_coords(longitude=maps.longitude + 360)


def shuffle_days(maps):
    return maps.isel(time=[2, 0, 1])


def repeat_day(maps):
    return maps.isel(time=[0, 1, 1, 2])


def shift_times_to_noon(maps):
    return maps.assign_coords(time=maps.time + pd.Timedelta(hours=12))


def convert_to_centimetres(maps):
    return maps.assign({name: (maps[name] * 100).assign_attrs(units="cm s-1") for name in maps})


def insert_undeclared_fill_value(maps):
    return maps.fillna(-9999.0)


def add_depth_axis(maps):
    return maps.expand_dims(depth=[0.5], axis=1)


def transpose_dimensions(maps):
    return maps.transpose("longitude", ..., "latitude")


def keep_only_standard_names(maps):
    for name in ("ugos", "vgos"):
        maps[name] = maps[name].assign_attrs(standard_name=ATTRIBUTES[name]["standard_name"])
    return maps.rename(ugos="u", vgos="v")


def shorten_coordinate_names(maps):
    return maps.rename(latitude="lat", longitude="LON")


CHANGES = [
    reverse_latitudes,
    start_longitudes_at_0,
    start_longitudes_at_minus_180,
    add_360_to_longitudes,
    shuffle_days,
    repeat_day,
    shift_times_to_noon,
    convert_to_centimetres,
    insert_undeclared_fill_value,
    add_depth_axis,
    transpose_dimensions,
    keep_only_standard_names,
    shorten_coordinate_names,
]


@pytest.mark.parametrize("seed", range(24))
def test_maps_in_any_layout_give_the_same_window(seed, make_maps, window_of, save):
    rng = np.random.default_rng(seed)
    maps = make_maps(west=(178, -2, 150, -70)[seed % 4], south=rng.choice([-45, -1.5, 33]))
    maps = maps.where(rng.random(maps.ugos.shape) > 0.1)
    changed = maps.copy()
    for change in CHANGES:
        changed = change(changed) if rng.random() < 0.5 else changed
    if seed % 3 == 0:
        changed = open_observations(save("maps.zarr" if seed % 2 else "maps.nc", changed))
    expected, found = (
        sparsify_observations(window_of(dataset), 0.5, seed=seed) for dataset in (maps, changed)
    )
    xr.testing.assert_allclose(found, expected, atol=1e-6)


def test_every_change_at_once_gives_the_same_forecast(make_maps):
    maps = make_maps(west=178)
    changed = functools.reduce(lambda dataset, change: change(dataset), CHANGES, maps.copy())
    expected, found = (
        run_forecast(normalise(dataset), ForecastOptions(density=0.5, days=2, method="persistence"))
        for dataset in (maps, changed)
    )
    xr.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("change", CHANGES)
def test_each_change_alone_keeps_the_values(change, make_maps):
    maps = make_maps(west=178)
    xr.testing.assert_allclose(normalise(change(maps.copy())), maps, atol=1e-6)


@pytest.mark.parametrize("box", [Box(170, 190, 0, 4), Box(-10, 10, 0, 4), Box(-185, 185, 0, 4)])
@pytest.mark.parametrize("west", [0, -180])
def test_select_joins_columns_across_longitude_seam(box, west, make_maps, flow):
    globe = normalise(make_maps(west=west, south=0, spacing=1, size=(4, 360), days=1))
    window = select(globe, box, "2024-03-01")
    np.testing.assert_array_equal(window.longitude, np.arange(box.west + 0.5, box.east))
    east = flow(window.latitude, window.longitude, 61)[0].transpose("latitude", ...)
    np.testing.assert_allclose(window.ugos[0], east, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_points_in_any_order_and_files_give_the_same(seed, make_track, make_drifter, save):
    rng = np.random.default_rng(seed)
    track = make_track(longitude=179.7).rename(sla="adt").to_dataframe().reset_index()
    drifters = [
        make_drifter(name, longitude=179.9, latitude=y) for name, y in (("A", 31), ("B", 33))
    ]
    table = pd.concat([track, *drifters], ignore_index=True)
    shuffled = table.sample(frac=1, random_state=seed)
    shuffled["longitude"] -= 360 * rng.integers(2, size=len(table))
    cut = rng.integers(40, 100)
    paths = [save("b.csv", shuffled[:cut]), save("a.csv", shuffled[cut:])]
    expected = open_observations(save("whole.csv", table))
    xr.testing.assert_allclose(open_observations(paths), expected, atol=1e-6)


def test_normalising_twice_changes_nothing(make_maps, make_drifter, save):
    once = open_observations([save("maps.nc", make_maps()), save("drifter.csv", make_drifter())])
    xr.testing.assert_identical(normalise(once), once)


def test_sparsified_observations_round_trip(make_maps, make_drifter, save):
    paths = save("maps.nc", make_maps(west=138, south=33)), save("drifter.csv", make_drifter())
    thinned = sparsify_observations(open_observations(paths), 0.6)
    xr.testing.assert_equal(open_observations(save("thin.nc", thinned)), thinned)
