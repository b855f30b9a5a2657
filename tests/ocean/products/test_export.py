import sys

import numpy as np
import pandas as pd
import pytest
import rasterio

from geodino import GeoDinoError
from geodino.ocean.products.export import export_forecast

BOXES = [(150, 156, 30, 35), (176, 184, -35, -30), (-50, -44, 30, 35), (-3, 3, -45, -40)]


@pytest.fixture(params=BOXES, ids=str)
def forecast(request, make_forecast):
    west, _, south, _ = request.param

    def compute_maps(day, y, x):
        land = np.where((x < west + 1) & (y < south + 1), np.nan, 0)
        return {"ugos": 0.1 * (x - west) - day + land, "vgos": 0.2 * (y - south) + land}

    return make_forecast(compute_maps, request.param, days=2, offsets=[-0.1, 0.1])


def assert_same_grid(raster, forecast):
    longitude, latitude = raster.xy([0, raster.height - 1], [0, raster.width - 1])
    np.testing.assert_allclose(longitude % 360, forecast.longitude[[0, -1]] % 360)
    np.testing.assert_allclose(latitude, forecast.latitude[[-1, 0]])
    assert raster.crs.is_geographic


def test_gdal_reads_grib2_as_currents(forecast, tmp_path):
    for _ in range(2):  # the second run must recognise the first one's file
        export_forecast(forecast, tmp_path / "a.grb2")
    with rasterio.open(tmp_path / "a.grb2") as raster:
        assert raster.count == 6
        assert_same_grid(raster, forecast)
        for band, name, element in ((5, "ugos", "UOGRD"), (6, "vgos", "VOGRD")):
            tags = raster.tags(band)
            assert (tags["GRIB_ELEMENT"], tags["GRIB_UNIT"]) == (element, "[m/s]")
            assert (tags["GRIB_SHORT_NAME"], tags["GRIB_PDS_PDTN"]) == ("0-DBSL", "0")
            assert int(tags["GRIB_REF_TIME"]) == pd.Timestamp("2026-03-01").timestamp()
            assert int(tags["GRIB_VALID_TIME"]) == pd.Timestamp("2026-03-03").timestamp()
            values = raster.read(band, masked=True).filled(np.nan)[::-1]
            np.testing.assert_allclose(values, forecast[name].mean("member")[2], atol=1e-3)


def test_grib2_has_packing_that_opencpn_decodes(make_uniform_forecast, tmp_path):
    import eccodes

    export_forecast(make_uniform_forecast(0.5, 0.0, days=0), tmp_path / "a.grb2")
    with (tmp_path / "a.grb2").open("rb") as file:
        message = eccodes.codes_grib_new_from_file(file)
    keys = "discipline", "parameterCategory", "parameterNumber", "dataRepresentationTemplateNumber"
    assert [eccodes.codes_get(message, key, int) for key in keys] == [10, 1, 2, 0]
    np.testing.assert_allclose(eccodes.codes_get_values(message), 0.5)


def test_gdal_reads_geotiff_with_named_bands(forecast, tmp_path):
    for _ in range(2):
        export_forecast(forecast, tmp_path / "a.tif", member=1, threshold=0.5)
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert raster.crs.to_epsg() == 4326
        assert_same_grid(raster, forecast)
        band = raster.descriptions.index("ugos 2026-03-02") + 1
        assert raster.tags(band)["time"] == "2026-03-02T00:00:00Z"
        np.testing.assert_array_equal(raster.read(band)[::-1], forecast.ugos[1, 1])
        assert np.isnan(raster.nodata)
        assert {"vgos_std 2026-03-03", "exceedance_probability 2026-03-01"} < {*raster.descriptions}


def test_csv_has_row_for_each_sea_cell_and_day(forecast, tmp_path):
    for _ in range(2):
        export_forecast(forecast, tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    last, cell = table.iloc[-1], forecast.isel(time=-1, latitude=-1, longitude=-1).mean("member")
    assert len(table) == 3 * forecast.sea.sum()
    assert last.time == "2026-03-03T00:00:00Z"
    assert (last.latitude, last.longitude) == (cell.latitude, (cell.longitude + 180) % 360 - 180)
    assert [last.ugos_m_s, last.vgos_std_m_s] == pytest.approx([cell.ugos.item(), 0.1], abs=1e-4)


@pytest.mark.parametrize(("module", "name"), [("eccodes", "a.grb2"), ("rioxarray", "a.tif")])
def test_missing_extra_is_named(make_uniform_forecast, tmp_path, monkeypatch, module, name):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(GeoDinoError, match=r"pip install.*\[export\]"):
        export_forecast(make_uniform_forecast(1, 0), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_grib2_refuses_anomalies(make_forecast, tmp_path):
    with pytest.raises(GeoDinoError, match="anomalies"):
        export_forecast(make_forecast(lambda *_: {"ugosa": 1, "vgosa": 0}), tmp_path / "a.grb2")
