import gc
import tempfile

import numpy as np
import pytest
import xarray as xr

from geodino.geo.regions import REGIONS
from geodino.geo.variables import MARGIN_DEGREES
from geodino.ocean.inference import tile_blending, tiling


@pytest.mark.parametrize("name", sorted(set(REGIONS) - {"global"}))
def test_named_region_is_one_tile(name):
    assert len(tiling.split_box(REGIONS[name])) == 1


@pytest.mark.parametrize(
    "bbox", [(-180, 180, -90, 90), (0, 360, -60, 60), (100, -60, -50, 30), (170, 190, -5, 5)]
)
def test_tiles_preserve_cells_and_observation_count(globe, stub, bbox):
    result = globe.geodino.forecast(bbox=bbox, days=1)
    expected = globe.sel(latitude=result.latitude.values, longitude=result.longitude.values % 360)
    assert (np.diff(result.longitude) == 1).all()
    assert result.longitude[0] == bbox[0]
    np.testing.assert_array_equal(result.ugos[-1], expected.ugos[-1])
    np.testing.assert_array_equal(result.sea, expected.sea)
    assert result.observation_count == expected.ugos.count()


def test_seams_are_blended_across_dateline(globe, stub, monkeypatch):
    monkeypatch.setattr(tiling, "BLEND_DEGREES", 3)

    def label_quadrants(maps):
        return 0 * maps + (maps.longitude.mean() > 10) + (maps.latitude.mean() < -10)

    stub.transform = label_quadrants
    steps = globe.geodino.forecast(region="global", days=0).ugos[0].sel(latitude=slice(-60, 20))
    assert steps.max() - steps.min() == 2
    assert abs(steps.diff("latitude")).max() < 0.3
    assert abs(steps - steps.roll(longitude=1)).max() < 0.3


def test_tile_reads_only_its_window_and_land_is_skipped(globe, stub):
    globe.geodino.forecast(region="global", days=0)
    assert len(stub.windows) == len(tiling.split_box(REGIONS["global"])) - 1
    for window in stub.windows:
        assert np.ptp(window.longitude.values) <= tiling.MAX_WIDTH_DEGREES + 2 * MARGIN_DEGREES
        assert np.ptp(window.latitude.values) <= tiling.MAX_HEIGHT_DEGREES + 2 * MARGIN_DEGREES


def test_large_result_is_on_disk_until_deleted(globe, stub, monkeypatch, tmp_path):
    stub.transform = lambda maps: maps.expand_dims(member=2)
    options = {"bbox": (0, 200, -10, 10), "days": 1, "members": 2}
    in_memory = globe.geodino.forecast(**options)
    monkeypatch.setattr(tile_blending, "MAX_VARIABLE_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    on_disk = globe.geodino.forecast(**options)
    gc.collect()
    assert on_disk.chunks and any(tmp_path.iterdir())
    xr.testing.assert_identical(on_disk.compute(), in_memory)
    del on_disk
    gc.collect()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("is_independent", [True, False])
def test_ensemble_spread_is_constant_across_seam(globe, stub, monkeypatch, is_independent):
    monkeypatch.setattr(tiling, "BLEND_DEGREES", 3)

    def add_members(maps):
        seed = int(maps.longitude[0]) * is_independent
        draws = np.random.default_rng(seed).normal(size=40)
        return 0 * maps + xr.DataArray(0.1 * (draws - draws.mean()) / draws.std(), dims="member")

    stub.transform = lambda maps: add_members(maps).transpose("member", ...)
    forecast = globe.geodino.forecast(bbox=(150, 250, -5, 5), days=0, members=40)
    np.testing.assert_allclose(forecast.ugos.std("member"), 0.1, rtol=1e-4)
    np.testing.assert_allclose(forecast.ugos.mean("member"), 0, atol=1e-6)
