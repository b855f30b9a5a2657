import os
import pickle

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.ingest import list_observed_days, normalise, open_observations, select
from geodino.runtime.formats import FORECAST


def assert_is_flow(maps, flow, tolerance, day=61):
    east = flow(maps.latitude, maps.longitude, day)[0]
    assert abs(maps.ugos.isel(time=0) - east).max() < tolerance
    for axis in (maps.latitude, maps.longitude):
        np.testing.assert_allclose(np.diff(axis), np.diff(axis)[0])


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        ("ugos vgos uo vo adt sla ugosa vgosa", "ugos vgos adt"),
        ("uo vo adt", "uo vo adt"),
        ("uo vo sla", "uo vo"),
        ("ugosa vgosa sla", "ugosa vgosa sla"),
        ("adt sla ugosa vgosa", "adt"),
        ("ugos adt", "adt"),
        ("sla", "sla"),
        ("sla mdt", "adt"),
    ],
)
def test_best_variable_set_and_matching_height_are_kept(names, kept, make_maps):
    maps = xr.Dataset(dict.fromkeys(names.split(), make_maps().ugos.drop_attrs()))
    assert list(normalise(maps)) == kept.split()


@pytest.mark.parametrize("variables", ["adt", "adt=height", {"adt": "height"}, ["adt=HEIGHT"]])
def test_naming_a_quantity_chooses_it(variables, make_maps):
    maps = make_maps()
    maps["adt" if variables == "adt" else "height"] = maps.vgos.assign_attrs(units="m")
    found = normalise(maps, variables=variables)
    assert list(found) == ["adt"]
    np.testing.assert_allclose(found.adt, maps.vgos, atol=1e-6)


def test_two_spacings_go_onto_the_finer_grid(make_maps, flow, save, caplog):
    fine = make_maps(west=-60, spacing=0.125, size=(24, 32), days=1, start="2024-03-02")
    maps = open_observations([save("b.nc", fine), save("a.nc", make_maps(west=300, days=1))])
    xr.testing.assert_allclose(maps.isel(time=[1]), fine, atol=1e-6)
    assert maps.ugos[0, 1:-1, 1:-1].notnull().all()
    assert_is_flow(maps, flow, 2e-3)
    assert "0.125°" in caplog.text


def test_tiles_and_separate_components_are_joined(make_maps, save):
    maps = make_maps(west=178)
    halves = maps.isel(longitude=slice(8)), maps.isel(longitude=slice(8, None))
    paths = [save(f"{number}.nc", half) for number, half in enumerate(halves)]
    xr.testing.assert_allclose(open_observations(paths), maps, atol=1e-6)
    paths = [save(f"{name}.nc", maps[[name]]) for name in maps]
    xr.testing.assert_allclose(open_observations(paths), maps, atol=1e-6)


def test_missing_columns_are_not_interpolated(make_maps):
    maps = make_maps()
    found = normalise(maps.drop_isel(longitude=[5, 6]))
    assert found.ugos.isnull().all(["time", "latitude"]).values.nonzero()[0].tolist() == [5, 6]


def test_uneven_latitudes_are_resampled(make_maps, flow, caplog):
    maps = make_maps(size=(30, 16), days=1)
    maps["latitude"] = 30 + np.cumsum(np.linspace(0.15, 0.35, 30))
    maps["ugos"] = flow(maps.latitude, maps.longitude, 61)[0].expand_dims(time=maps.time)
    found = normalise(maps)
    assert found.ugos.notnull().all()
    assert_is_flow(found, flow, 2e-3)
    assert "resampled" in caplog.text


@pytest.mark.parametrize("angle", [0, 0.4])
def test_2d_coordinates_are_resampled(angle, flow, caplog):
    rows, columns = np.mgrid[:30, :40]
    position = 178 + 30j + 0.2 * (columns + 1j * rows) * np.exp(1j * angle)
    east, north = flow(position.imag, position.real, 61)
    columns = {
        "ugos": east,
        "vgos": north,
        "lat": position.imag,
        "lon": (position.real + 180) % 360 - 180,
    }
    dataset = xr.Dataset({name: (("y", "x"), values) for name, values in columns.items()})
    maps = normalise(dataset, date="2024-03-01")
    assert_is_flow(maps, flow, 6e-3)
    area = maps.ugos.count() * np.diff(maps.latitude)[0] * np.diff(maps.longitude)[0]
    assert area == pytest.approx(30 * 40 * 0.2**2, rel=0.1)
    assert ("curvilinear" in caplog.text) == bool(angle)


def test_hours_are_averaged_and_the_top_level_taken(make_maps, caplog):
    maps = make_maps(days=1)
    hours = xr.DataArray(np.arange(0, 24, 6), dims="time")
    depth = xr.DataArray([-50.0, -1.0], {"depth": [-50.0, -1.0]})
    hourly = maps.isel(time=0, drop=True) + 0.01 * (hours - 9) + 0.01 * (depth + 1)
    hourly["time"] = maps.time.values + hours.values.astype("m8[h]")
    xr.testing.assert_allclose(normalise(hourly), maps, atol=1e-6)
    assert "daily means" in caplog.text
    assert "top level" in caplog.text


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("evidence", ["name", "attribute", "ctime", "reach", "modification"])
def test_later_production_of_day_wins(evidence, order, make_maps, save):
    old, new = make_maps(days=1) * 0, make_maps(days=2 if evidence == "reach" else 1)
    names = "z.nc", "a.nc"
    if evidence == "name":
        names = "z_20240301_20240301.nc", "a_20240301_20240307.nc"
    if evidence == "attribute":
        old.attrs["date_created"], new.attrs["date_created"] = "2024-03-01", "2024-03-07"
    if evidence == "ctime":
        old.attrs["date_created"] = "Thu Mar 28 10:00:00 2024"
        new.attrs["date_created"] = "Mon Apr  1 10:00:00 2024"
    paths = [save(names[0], old), save(names[1], new)]
    os.utime(paths[evidence != "modification"], (0, 0))
    xr.testing.assert_allclose(open_observations(paths[::order]), new, atol=1e-6)


def test_nan_cells_and_days_stay_sea(make_maps, window_of):
    maps = make_maps(days=9).isel(time=[0, 1, 8])
    maps["ugos"][1] = np.nan
    maps["ugos"][:, 4, 4] = np.nan
    window = window_of(maps)
    assert list(window.time.dt.day) == [1, 2, 9]
    assert window.sea.all()
    np.testing.assert_allclose(window.ugos, maps.ugos, atol=1e-6)


def test_each_file_is_unpacked_with_its_own_scale(make_maps, save):
    maps = make_maps(days=2)
    paths = []
    for day, scale in enumerate((1e-3, 1e-4)):
        packing = {"dtype": "int16", "scale_factor": scale, "_FillValue": -32768}
        paths.append(
            save(f"{day}.nc", maps.isel(time=[day]), encoding=dict.fromkeys(maps, packing))
        )
    found = open_observations(paths)
    xr.testing.assert_allclose(found, maps, atol=6e-4)
    assert not found.ugos.encoding
    still_packed = xr.load_dataset(paths[0], decode_cf=False)
    xr.testing.assert_equal(normalise(still_packed), found.isel(time=[0]))


def test_a_model_calendar_gives_real_dates(make_maps, save):
    maps = make_maps().convert_calendar("noleap")
    assert list_observed_days(open_observations(save("a.nc", maps)))[0] == pd.Timestamp(
        "2024-03-01"
    )


def test_only_the_box_and_days_needed_are_read(make_maps):
    maps, read = make_maps(size=(40, 40), days=20), []

    def record_read(block, block_id=None):
        read.append(block_id)
        return block

    chunks = dask.array.from_array(maps.ugos.values, chunks=(1, 10, 10))
    maps["ugos"] = maps.ugos.copy(data=chunks.map_blocks(record_read, meta=np.empty((0, 0, 0))))
    observations = normalise(maps)
    assert not read
    select(observations, Box(150, 152, 33, 34), "2024-03-10", history_days=2)
    assert sorted(read) == [(8, 1, 0), (9, 1, 0)]


def test_lazy_maps_behave_like_any_dataset(make_maps, save):
    maps = make_maps()
    found = open_observations(save("maps.nc", maps))
    indexers = {"time": 1, "latitude": slice(None, None, -2), "longitude": [5, 2, 2]}
    xr.testing.assert_allclose(found.isel(indexers), maps.isel(indexers), atol=1e-6)
    xr.testing.assert_allclose(found.chunk(time=1).mean("time"), maps.mean("time"), atol=1e-6)
    xr.testing.assert_allclose(pickle.loads(pickle.dumps(found)), maps, atol=1e-6)
    diagonal = dict.fromkeys(("latitude", "longitude"), xr.DataArray([3, 1, 1], dims="point"))
    xr.testing.assert_allclose(found.isel(diagonal), maps.isel(diagonal), atol=1e-6)
    xr.testing.assert_allclose(found.transpose(), maps.transpose(), atol=1e-6)
    found["ugos"][0] = 1
    assert (found.ugos[0] == 1).all()


def test_forecast_is_never_an_observation(make_maps, save, caplog):
    forecast = make_maps().assign_attrs(FORECAST.attributes)
    path = save("forecast.nc", forecast)
    for given in (path, forecast):
        with pytest.raises(GeoDinoError, match="Geo-DINO forecast, not an observation"):
            open_observations(given)
    save("observed.nc", make_maps(days=1))
    assert open_observations(path.parent).sizes["time"] == 1
    assert "forecast.nc" in caplog.text


def test_members_are_averaged(make_maps):
    maps = make_maps()
    members = maps + xr.DataArray([-0.1, 0.1], dims="member")
    xr.testing.assert_allclose(normalise(members), maps, atol=1e-6)


def test_unused_map_is_reported(make_maps, caplog):
    total = make_maps(days=1).rename(ugos="uo", vgos="vo")
    assert list(open_observations([make_maps(), total])) == ["ugos", "vgos"]
    assert "Dataset 2 is not used" in caplog.text


def test_different_quantities_on_different_days_are_refused(make_maps, save):
    later = make_maps(start="2024-03-04").rename(ugos="uo", vgos="vo")
    with pytest.raises(GeoDinoError, match="different quantities"):
        open_observations([save("a.nc", make_maps()), save("b.nc", later)])
