import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.geo.regions import Box
from geodino.ingest import normalise, select
from geodino.ingest.quality_control import (
    describe_rejections,
    screen_observations,
    total_rejections,
)
from geodino.ocean.inference.forecast import run_forecast
from geodino.ocean.inference.options import ForecastOptions

START = pd.Timestamp("2024-03-03")
BOX = Box(150, 158, 30, 36)


def compute_height(latitude, longitude):
    """A front of 1 m, whose jet peaks near 1.5 m/s, over weak eddies."""
    return 0.5 * np.tanh((33 - latitude) / 0.35) + 0.05 * np.sin(2 * longitude) * np.cos(latitude)


def build_maps(name="adt"):
    maps = xr.Dataset(
        coords={
            "time": pd.date_range(end=START, periods=3),
            "latitude": np.arange(30.125, 36, 0.25),
            "longitude": np.arange(150.125, 158, 0.25),
        }
    )
    height = compute_height(maps.latitude, maps.longitude).expand_dims(time=maps.time).copy()
    if name == "adt":
        return maps.assign(adt=height)
    return maps.assign(uo=height * 0 + 1.5 * (maps.latitude == 33.125), vo=height * 0)


def build_passes(count=8):
    latitude = np.arange(30.5, 35.5, 0.06)
    passes = []
    for index in range(count):
        longitude = 150.5 + 0.8 * index + 0.2 * (latitude - 30)
        time = START - pd.Timedelta(hours=46 - 8 * index) + pd.to_timedelta(range(84), "s")
        columns = {"time": time, "latitude": latitude, "longitude": longitude}
        passes.append(pd.DataFrame(columns).assign(number=index))
    points = pd.concat(passes, ignore_index=True)
    return points.assign(adt=compute_height(points.latitude, points.longitude))


def build_fixes(**columns):
    return pd.DataFrame({"time": START + pd.Timedelta(hours=6), "v": 0.0, **columns})


def combine_inputs(*inputs):
    datasets = [item.to_xarray() if isinstance(item, pd.DataFrame) else item for item in inputs]
    return xr.merge(map(normalise, datasets), compat="override", combine_attrs="drop_conflicts")


def screen_inputs(*inputs, box=BOX):
    window = select(combine_inputs(*inputs), box, START)
    counts = {key[9:]: value for key, value in window.attrs.items() if key.startswith("rejected_")}
    return window, counts


@pytest.mark.parametrize("name", ["adt", "uo"])
def test_fronts_and_one_cell_jets_are_kept(name):
    assert screen_inputs(build_maps(name))[1] == {}


@pytest.mark.parametrize(
    ("name", "size", "amplitude"),
    [("adt", 1, 0.5), ("adt", 1, -2), ("adt", 3, 1.5), ("uo", 1, 1.0), ("uo", 2, 3.0)],
)
def test_map_spike_becomes_gap(name, size, amplitude):
    maps = build_maps(name)
    cells = -1, slice(2, 2 + size), slice(10, 10 + size)
    maps[name][cells] += amplitude
    window, counts = screen_inputs(maps)
    assert counts == {"map_spike": size**2}
    assert window[name][cells].isnull().all()
    assert window.sea.all()


def test_spike_is_found_in_sparse_map():
    maps = build_maps()
    maps["adt"] = maps.adt.where((np.indices(maps.adt.shape).sum(axis=0) % 2) == 0)
    maps.adt[0, 4, 10] += 1
    assert screen_inputs(maps)[1] == {"map_spike": 1}


@pytest.mark.parametrize("number", [0, 3, 7])
@pytest.mark.parametrize("bias", [0.6, -2])
def test_biased_pass_is_rejected_whole(number, bias):
    points = build_passes()
    points["adt"] += bias * (points.number == number)
    window, counts = screen_inputs(points)
    assert counts == {"biased_pass": 84}
    expected = compute_height(window.obs_latitude, window.obs_longitude)
    np.testing.assert_allclose(window.obs_adt, expected, atol=1e-6)


def test_passes_on_another_datum_than_the_maps_are_kept():
    points = build_passes()
    points["adt"] += 0.5 + 0.6 * (points.number == 3)
    assert screen_inputs(build_maps(), points)[1] == {"biased_pass": 84}


def test_lone_pass_is_tested_against_maps():
    points = build_passes(1)
    assert screen_inputs(build_maps(), points)[1] == {}
    assert screen_inputs(build_maps(), points.assign(adt=points.adt + 0.6))[1] == {
        "biased_pass": 84
    }


@pytest.mark.parametrize("name", ["adt", "uo"])
def test_gross_drifter_among_maps_is_rejected(name):
    fixes = build_fixes(latitude=[31, 33.05, 35], longitude=154.0, u=[2.0, 1.7, 0.4], id=[1, 2, 3])
    window, counts = screen_inputs(build_maps(name), fixes)
    assert counts == {"outlier": 1}
    np.testing.assert_allclose(window.obs_uo, [1.7, 0.4])


@pytest.mark.parametrize("has_ids", [True, False])
def test_drifters_across_jet_are_kept(has_ids):
    rows = [
        {"id": index, "hour": hour, "latitude": latitude, "u": speed}
        for index, (latitude, speed) in enumerate([(33, 1.5), (33.5, 0.1), (33.6, 0), (33.7, 0)])
        for hour in (0, 6, 12, 18)
    ]
    fixes = pd.DataFrame(rows).assign(v=0.0)
    fixes["time"] = START + pd.to_timedelta(fixes.hour, "h")
    fixes["longitude"] = 154 + fixes.u * (fixes.hour - 9) * 3600 / 93e3
    window, counts = screen_inputs(fixes if has_ids else fixes.drop(columns="id"))
    assert counts == {}
    np.testing.assert_allclose(window.obs_uo, [1.5, 0.1, 0, 0])


def test_spike_in_drifter_record_does_not_reach_daily_mean():
    time = START + pd.to_timedelta([0, 6, 12, 18], "h")
    fixes = build_fixes(time=time, latitude=33.0, longitude=154.0, u=[0.2, 0.2, 3, 0.2], id=1)
    np.testing.assert_allclose(combine_inputs(fixes).obs_uo, [0.2])


def test_inland_fix_is_rejected_and_coastal_fix_is_kept():
    fixes = build_fixes(latitude=[34.6, 35.27, 36.4], longitude=[140, 139.55, 138.5], u=0.2)
    window, counts = screen_inputs(fixes, box=Box(137, 142, 33, 38))
    assert counts == {"inland": 1}
    np.testing.assert_allclose(window.obs_latitude, [34.6, 35.27])


def test_observations_after_start_change_nothing():
    points = build_passes()
    future = points.assign(time=points.time + pd.Timedelta(days=3), adt=points.adt + 1)
    future.loc[10, "adt"] += 2
    past, both = combine_inputs(points), combine_inputs(pd.concat([points, future]))
    window = select(both, BOX, START)
    xr.testing.assert_equal(window, select(past, BOX, START))
    assert total_rejections(both, START, [window.attrs]) == {"rejected_count": 0}


def test_adjacent_tiles_count_each_rejection_once(caplog):
    maps = build_maps()
    maps.adt[-1, 3, [3, 16, 28]] += 1
    fixes = build_fixes(latitude=[31, 35], longitude=154.0, u=0.1, drogued=[True, False])
    observations = combine_inputs(maps, fixes)
    window = select(observations, BOX, START, screen=False)
    tiles = Box(150, 154.125, 30, 36), Box(154.125, 158, 30, 36)
    attrs = total_rejections(
        observations, START, [screen_observations(window, tile).attrs for tile in tiles]
    )
    assert attrs == {"rejected_count": 4, "rejected_undrogued": 1, "rejected_map_spike": 3}
    assert describe_rejections(attrs) == "1 undrogued, 3 as spikes in maps"
    assert "3 as spikes in maps" in caplog.text
    assert window.adt.notnull().all()


def test_forecast_reports_rejections():
    maps = build_maps()
    maps.adt[-1, 3, 16] += 2
    forecast = run_forecast(normalise(maps), ForecastOptions(days=1, method="persistence"))
    assert forecast.rejected_count == forecast.rejected_map_spike == 1
    assert abs(forecast.adt[0, 3, 16] - build_maps().adt[-1, 3, 16]) < 0.1
