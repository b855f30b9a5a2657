import resource
import signal
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino import GeoDinoError, open_forecast, write_forecast
from geodino.geo.regions import REGIONS, Box
from geodino.ocean.inference.io import build_default_path

formats = pytest.mark.parametrize("name", ["out.nc", "out.zarr"])


@pytest.fixture
def result(globe, stub):
    stub.transform = lambda maps: maps.assign(ugos_std=abs(maps.ugos), vgos_std=abs(maps.vgos))
    return globe.geodino.forecast(bbox=(70, 130, 20, 60), days=3)


@formats
@pytest.mark.parametrize("chunks", [None, {"time": 2, "longitude": 25}])
def test_forecast_round_trips(result, tmp_path, name, chunks):
    write_forecast(result.chunk(chunks) if chunks else result, tmp_path / name)
    with open_forecast(tmp_path / name) as reopened:
        xr.testing.assert_identical(reopened, result)
        assert reopened.sea.dtype == bool


@formats
def test_replaced_file_is_reread_while_previous_is_open(result, tmp_path, name):
    write_forecast(result, tmp_path / name)
    with open_forecast(tmp_path / name):
        write_forecast(doubled := result.assign(ugos=2 * result.ugos), tmp_path / name)
        xr.testing.assert_equal(open_forecast(tmp_path / name), doubled)


def test_xarray_reads_lead_times_and_cf_names(result, tmp_path):
    write_forecast(result, tmp_path / "out.nc")
    with xr.open_dataset(tmp_path / "out.nc") as file:
        assert list(file.forecast_period.values) == [np.timedelta64(n, "D") for n in range(4)]
        assert (file.time == file.forecast_reference_time + file.forecast_period).all()
        assert [name for name in file.coords if file[name].attrs.get("axis") == "T"] == ["time"]
        assert file.ugos.ancillary_variables == "ugos_std"
        assert file.ugos_std.standard_name == f"{file.ugos.standard_name} standard_error"
        assert (file.source, file.credit) == ("a synthetic globe", "nobody")


@formats
def test_full_disk_keeps_previous_forecast(result, tmp_path, name):
    write_forecast(result, tmp_path / name)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        with pytest.raises(GeoDinoError, match="free space"):
            write_forecast(result.expand_dims(member=5), tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    time.sleep(0.1)  # pending writes would recreate the staging directory
    assert [path.name for path in tmp_path.iterdir()] == [name]
    with open_forecast(tmp_path / name) as reopened:
        xr.testing.assert_identical(reopened, result)


@formats
def test_reopened_forecast_can_be_written_by_xarray(result, tmp_path, name):
    write_forecast(result, tmp_path / name)
    open_forecast(tmp_path / name).to_zarr(tmp_path / "copy.zarr", consolidated=False)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "copy.zarr", consolidated=False), result)


def test_gdal_reads_epsg_4326(result, tmp_path):
    rasterio = pytest.importorskip("rasterio")
    write_forecast(result, tmp_path / "out.nc")
    with rasterio.open(f"netcdf:{tmp_path / 'out.nc'}:ugos") as raster:
        assert raster.crs.to_epsg() == 4326
        assert tuple(raster.bounds) == (69.5, 20, 130.5, 60)


def test_write_forecast_never_replaces_its_input(globe, stub, tmp_path):
    globe.to_netcdf(path := tmp_path / "maps.nc")
    forecast = xr.load_dataset(path).geodino.forecast(bbox=(200, 210, 0, 10), days=0)
    with pytest.raises(GeoDinoError, match="would replace an input"):
        write_forecast(forecast, path, overwrite=True)


@pytest.mark.parametrize(
    ("box", "is_sample", "expected"),
    [
        (REGIONS["kuroshio"], True, "geodino_kuroshio_2020-01-02_sample.nc"),
        (None, False, "geodino_input_2020-01-02.nc"),
        (Box(-92.5, 10, -5, 29), False, "geodino_box_92.5W_10E_5S_29N_2020-01-02.nc"),
    ],
)
def test_default_path_names_box_start_and_sample(box, is_sample, expected):
    assert build_default_path(box, pd.Timestamp("2020-01-02"), is_sample).name == expected


def test_open_forecast_refuses_other_files(result, globe, tmp_path):
    globe.to_netcdf(tmp_path / "maps.nc")
    write_forecast(result.assign_attrs(geodino_format_version=99), tmp_path / "later.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "later.nc").read_bytes()[:3000])
    causes = {"maps": "not a Geo-DINO", "later": "version 99", "cut": "damaged", "none": "exist"}
    for name, cause in causes.items():
        with pytest.raises(GeoDinoError, match=cause):
            open_forecast(tmp_path / f"{name}.nc")


@formats
def test_ensemble_round_trips(result, tmp_path, name):
    ensemble = result.assign(ugos=result.ugos * xr.DataArray([1, 2, 3], dims="member"))
    write_forecast(ensemble, tmp_path / name)
    xr.testing.assert_identical(open_forecast(tmp_path / name), ensemble)
