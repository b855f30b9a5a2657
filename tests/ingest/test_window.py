import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import REGIONS, Box, resolve_box
from geodino.ingest import (
    get_output_grid,
    intersect_with_coverage,
    list_observed_days,
    normalise,
    open_sample,
    resolve_start_date,
    select,
)

HONSHU = Box(136, 142, 33, 37)


def test_samples_have_expected_days_credit_and_speed():
    globe, mediterranean = open_sample(), open_sample("mediterranean")
    assert resolve_start_date(globe) == pd.Timestamp("2019-02-23")
    assert list(list_observed_days(mediterranean)) == list(
        pd.date_range("2005-06-01", "2005-06-30")
    )
    for sample in (globe, mediterranean):
        assert sample.attrs["sample"] == 1
        assert "Copernicus Marine Service Information; https://doi.org/" in sample.attrs["credit"]
    kuroshio = select(globe, REGIONS["kuroshio"], "2019-02-23")
    speed = np.hypot(kuroshio.ugos, kuroshio.vgos)
    assert np.sqrt((speed**2).mean()) == pytest.approx(0.32, abs=0.02)
    assert (kuroshio.sea & speed.isnull()).sum() < 0.01 * kuroshio.sea.sum()


def test_missing_date_error_lists_nearest_days(make_maps):
    maps = normalise(make_maps(days=9).isel(time=[0, 1, 8]))
    assert resolve_start_date(maps, "2024-03-02") == pd.Timestamp("2024-03-02")
    with pytest.raises(GeoDinoError, match=r"03-01 to 2024-03-09.*2024-03-02 and 2024-03-09"):
        resolve_start_date(maps, "2024-03-05")
    with pytest.raises(GeoDinoError, match="YYYY-MM-DD"):
        resolve_start_date(maps, "yesterday")


def test_box_is_clipped_to_coverage(make_maps, make_track, caplog):
    maps = normalise(make_maps(west=178))
    assert intersect_with_coverage(maps, None) == Box(178, 182, 30, 33, "input")
    assert intersect_with_coverage(maps, Box(-181, -179, 31, 32)) == Box(-181, -179, 31, 32)
    assert not caplog.text
    assert intersect_with_coverage(maps, Box(-179, -170, 0, 32, "mine")) == Box(
        -179, -178, 30, 32, "mine"
    )
    assert "only part of mine" in caplog.text
    assert intersect_with_coverage(maps, REGIONS["global"]) == Box(178, 182, 30, 33, "global")
    assert intersect_with_coverage(normalise(make_track(longitude=179.7)), None) == Box(
        179, 181, 30, 33, "input"
    )
    with pytest.raises(GeoDinoError, match="nothing of kuroshio"):
        intersect_with_coverage(maps, REGIONS["kuroshio"])


def test_select_excludes_days_after_start(make_maps):
    maps = normalise(make_maps(days=20))
    window = select(maps, HONSHU.expand_by(20), "2024-03-17")
    assert list(window.time.dt.day) == list(range(4, 18))


def test_select_crops_points_and_adds_grid(make_track):
    days = [make_track(f"2024-03-0{day}", longitude=-179.5) for day in (1, 2, 4)]
    points = normalise(xr.concat(days, "time"))
    box = Box(179, 182, 30, 31)
    window = select(points, box, "2024-03-03", history_days=2)
    assert list(window.time.dt.day) == [2, 3]
    assert list(window.obs_time.dt.day) == [2] * 14
    assert window.obs_longitude.min() == 180.5
    assert window.sea.shape == (8, 24)
    np.testing.assert_array_equal(window.longitude, get_output_grid(points, box)[1])
    assert window.longitude[0] == 179.0625


def test_land_is_never_observed_and_by_the_coast(make_maps):
    maps = make_maps(west=136, south=33, size=(16, 24))
    maps = maps.where(maps.time > maps.time[1]).where(maps.longitude < 141)
    before, after = (select(normalise(maps), HONSHU, f"2024-03-0{day}").sea for day in (2, 3))
    inland, offshore = (
        {"latitude": 36.125, "longitude": 138.125},
        {"latitude": 33.125, "longitude": 141.875},
    )
    assert not before.sel(inland)
    assert after.sel(inland)
    assert before.sel(offshore)


def test_sea_does_not_depend_on_the_box():
    globe = open_sample()
    whole, part = (select(globe, box, "2019-02-23").sea for box in (REGIONS["global"], HONSHU))
    xr.testing.assert_equal(whole.sel(latitude=part.latitude, longitude=part.longitude), part)


def test_flagged_ice_is_land(make_maps, window_of):
    maps = make_maps()
    maps["flag_ice"] = (maps.ugos * 0 + (maps.latitude > 32)).drop_attrs().astype("int8")
    window = window_of(maps)
    assert (window.sea == (window.latitude < 32)).all()
    assert (window.ugos.notnull() == window.sea).all()


def test_days_after_today_are_not_observed(make_maps):
    today = pd.Timestamp.now("UTC").tz_localize(None).normalize()
    maps = normalise(make_maps(days=9, start=today - pd.Timedelta(days=1)))
    assert resolve_start_date(maps) == list_observed_days(maps)[-1] == today
    assert resolve_start_date(maps, maps.indexes["time"][-1]) == maps.time[-1]
    with pytest.raises(GeoDinoError, match="after today"):
        resolve_start_date(maps.isel(time=slice(3, None)))


@pytest.mark.parametrize(("west", "south"), [(-60, 30), (20, -40), (150, 30)])
def test_bbox_in_geojson_order_is_refused_with_corrected_order(west, south, make_maps):
    maps = normalise(make_maps(west=west, south=south))
    with pytest.raises(GeoDinoError, match=f"GeoJSON.*{west} {west + 4} {south} {south + 3}"):
        intersect_with_coverage(maps, resolve_box(bbox=(west, south, west + 4, south + 3)))
    assert intersect_with_coverage(maps, resolve_box(bbox=(west - 9, west + 9, -60, 60)))


def test_only_observed_lake_is_water(make_drifter):
    points = normalise(make_drifter(days=1, latitude=47.5, longitude=-87.5).to_xarray())
    sea = select(points, Box(-96, -84, 42, 50), "2024-03-13").sea
    superior, lake_of_the_woods, wisconsin = (
        sea.sel(latitude=y, longitude=x, method="nearest")
        for y, x in ((48, -87), (49.05, -94.9), (45, -90))
    )
    assert superior and not lake_of_the_woods and not wisconsin
