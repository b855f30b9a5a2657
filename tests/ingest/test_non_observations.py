"""Values in maps that are not surface observations, and inputs that overlap."""

import shutil

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.ingest import normalise, open_observations, open_sample


@pytest.fixture(scope="module")
def heights():
    """Real heights of the western Mediterranean, with coasts."""
    maps = open_sample("mediterranean").sel(longitude=slice(0, 9), latitude=slice(35, 43))
    return maps.isel(time=[0, 1]).load().drop_attrs(deep=False)


@pytest.mark.parametrize(("fill", "level"), [(0, 0.5), (0, 0), (-1, 0), (0.341, 0)])
def test_constant_on_land_is_land(fill, level, heights):
    expected = heights + level
    expected.adt[:, 25, 45] = fill if level == fill else expected.adt[:, 25, 45]  # a measured zero
    xr.testing.assert_allclose(normalise(expected.fillna(fill)), expected, atol=1e-6)


def test_patch_of_zeros_offshore_is_gap(make_maps):
    maps = make_maps(spacing=0.05) + 0.6
    maps = maps.where((abs(maps.latitude - 30.3) > 0.1) | (abs(maps.longitude - 150.4) > 0.1))
    xr.testing.assert_allclose(normalise(maps.fillna(0)), maps, atol=1e-6)


def test_still_water_is_kept(heights):
    still = xr.zeros_like(heights)
    xr.testing.assert_equal(normalise(still), still)


@pytest.mark.parametrize(
    ("name", "land_code", "attrs"),
    [
        ("mask", 0, {}),
        ("mask", 1, {}),
        ("land_mask", 0, {}),
        ("a", 1, {"standard_name": "land_binary_mask"}),
        ("mask", 2, {"flag_masks": [1, 2], "flag_meanings": "water land"}),
    ],
)
def test_mask_of_either_polarity_gives_land(name, land_code, attrs, heights):
    is_sea = heights.adt[0].notnull().drop_vars("time")
    mask = xr.where(is_sea, int(land_code != 1), land_code).assign_attrs(attrs)
    maps = normalise(heights.fillna(0.01 * heights.latitude).assign({name: mask}))
    np.testing.assert_array_equal(maps.sea, is_sea)
    np.testing.assert_allclose(maps.adt, heights.adt, atol=1e-6)


def test_values_beyond_valid_range_are_gaps(make_maps, save):
    maps = make_maps()
    maps.ugos[0, 3, 3] = 4
    maps.ugos.attrs["valid_range"] = [-3.0, 3.0]
    assert open_observations(save("maps.nc", maps)).ugos.isnull().sum() == 1


@pytest.mark.parametrize("is_opened_by_xarray", [False, True])
def test_missing_chunk_of_packed_zarr_3_is_gap(is_opened_by_xarray, make_maps, save):
    maps = make_maps()
    packing = {"chunks": (1, 12, 16), "dtype": "int16", "scale_factor": 1e-4, "_FillValue": -32767}
    store = save("maps.zarr", maps, encoding=dict.fromkeys(maps, packing))
    shutil.rmtree(store / "ugos" / "c" / "2")
    given = xr.open_zarr(store, chunks=None, consolidated=False) if is_opened_by_xarray else store
    expected = maps.ugos.where(maps.time < maps.time[2])
    np.testing.assert_allclose(open_observations(given).ugos, expected, atol=1e-4)


@pytest.mark.parametrize("is_scalar", [False, True])
def test_top_of_one_file_per_depth_is_used_and_deep_level_refused(is_scalar, make_maps, save):
    maps, paths = make_maps(), []
    for depth in (0.5, 10, 1000):
        level = (maps * 0.5 / depth).expand_dims(depth=[depth])
        paths.append(save(f"{depth}.nc", level.squeeze("depth") if is_scalar else level))
    xr.testing.assert_allclose(open_observations(paths), maps, atol=1e-6)
    with pytest.raises(GeoDinoError, match="1000 m, below 20 m"):
        open_observations(paths[-1])


def test_incomplete_days_of_hourly_maps_are_left_out(make_maps):
    mean = make_maps(days=1)
    time = pd.date_range("2024-02-29 18:00", "2024-03-02", freq="h")
    tide = xr.DataArray(0.5 * np.cos(2 * np.pi * np.arange(time.size) / 12.42), {"time": time})
    hourly = mean.isel(time=0, drop=True) + tide
    xr.testing.assert_allclose(normalise(hourly), mean, atol=0.02)
    with pytest.raises(GeoDinoError, match=r"only part of 2024-02-29.*tide"):
        normalise(hourly.isel(time=slice(6)))


def test_360_day_calendar_loses_only_dates_that_do_not_exist(make_maps):
    time = xr.date_range("2019-02-28", periods=4, calendar="360_day", use_cftime=True)
    maps = make_maps(days=4)
    found = normalise(maps.assign_coords(time=time))
    assert list(found.time.dt.day) == [28, 1]
    np.testing.assert_allclose(found.ugos, maps.ugos[[0, 3]], atol=1e-6)


def test_finer_map_wins_over_later_coarse_one(make_maps):
    fine = make_maps(spacing=0.125, size=(24, 32)).assign_attrs(date_created="2024-03-04")
    coarse = (make_maps() + 0.1).assign_attrs(date_created="2024-03-09")
    xr.testing.assert_allclose(open_observations([fine, coarse]), fine, atol=1e-6)


def test_different_undated_maps_of_same_cells_are_refused(make_maps):
    first, second = (make_maps().isel(time=step, drop=True) for step in (0, 1))
    assert open_observations([first, first], date="2024-03-01").sizes["time"] == 1
    with pytest.raises(GeoDinoError, match="own time"):
        open_observations([first, second], date="2024-03-01")


@pytest.mark.parametrize("name", ["zos", "adt"])
@pytest.mark.parametrize(
    "parts",
    [
        ({"longitude": slice(40)}, {"longitude": slice(40, None)}),
        ({"latitude": slice(30, None)}, {"latitude": slice(36)}),
    ],
)
def test_tiles_on_different_datums_are_aligned(parts, name, heights):
    shifted = (heights.isel(parts[1]) - 0.4).rename(adt=name)
    joined = open_observations([heights.isel(parts[0]), shifted])
    xr.testing.assert_allclose(joined, heights, atol=0.002)


def test_successive_products_on_different_datums_are_aligned(heights):
    later = (heights.isel(time=[1]) + 0.3).rename(adt="zos")
    xr.testing.assert_allclose(
        open_observations([heights.isel(time=[0]), later]), heights, atol=0.01
    )


def test_directory_is_read_at_any_depth_and_skipped_files_are_reported(
    make_maps, save, tmp_path, caplog
):
    (tmp_path / "2024").mkdir()
    for step, name in enumerate(("a.nc4", "B.NC", "2024/c.nc")):
        save(name, make_maps().isel(time=[step]), engine="netcdf4")
    save("d.nc.gz", "")
    assert open_observations(tmp_path).sizes["time"] == 3
    assert "d.nc.gz" in caplog.text


def test_close_releases_files(make_maps, save):
    path = save("maps.nc", make_maps())
    with open_observations(path) as observations:
        assert observations.ugos.notnull().all()
    with netCDF4.Dataset(path, "a") as file:  # HDF5 refuses this while a reader is open
        file.title = "rewritten"


def test_paths_datasets_and_dataframes_are_joined(make_maps, make_drifter, save):
    maps = make_maps()
    path = save("maps.nc", maps.isel(time=[0]))
    joined = open_observations([path, maps.isel(time=[1, 2]), make_drifter()])
    np.testing.assert_allclose(joined.ugos, maps.ugos, atol=1e-6)
    np.testing.assert_allclose(joined.obs_uo, [0.3, 0.3], atol=1e-6)
    assert joined.encoding["input_paths"] == [path]
