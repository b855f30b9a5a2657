import numpy as np
import pytest
import xarray as xr

import geodino
from geodino.ingest import normalise
from geodino.ocean.evaluation import archive as archives
from geodino.ocean.evaluation.sweep import run_sweep
from geodino.ocean.inference.forecast import run_forecast
from geodino.ocean.inference.options import ForecastOptions

OPTIONS = {"method": "persistence", "days": 2, "density": 0.5}
DATES = ["2024-01-03", "2024-01-01", "2024-01-03"]


@pytest.fixture(scope="module")
def maps(ocean):
    return normalise(ocean.make_maps(5))


@pytest.fixture(scope="module")
def archive(maps):
    return archives.run_hindcast(maps, DATES, ForecastOptions(**OPTIONS))


def test_archive_holds_each_forecast_on_start_and_lead(maps, archive):
    expected = run_forecast(maps, ForecastOptions(date="2024-01-03", **OPTIONS))
    assert archive.ugos.dims[:2] == ("forecast_reference_time", "forecast_period")
    assert archive.time.dt.day.values.tolist() == [[1, 2, 3], [3, 4, 5]]
    assert archive.observation_count[1] == expected.observation_count
    np.testing.assert_array_equal(archive.ugos[1], expected.ugos)


@pytest.mark.parametrize("name", ["archive.nc", "archive.zarr"])
def test_archive_is_saved_and_reopened(archive, tmp_path, name):
    for _ in range(2):  # the second write replaces the first
        geodino.write_forecast(archive, tmp_path / name)
    xr.testing.assert_equal(geodino.open_forecast(tmp_path / name), archive)


def test_verify_pools_archive_as_sweep_does(maps, archive):
    sweep = run_sweep(maps, methods="persistence", densities=0.5, days=2, every=2).squeeze()
    scores = archive.geodino.verify(maps)
    for name in ("rmse", "persistence_rmse", "brier_score", "samples"):
        np.testing.assert_allclose(scores[name], sweep[name], rtol=1e-4)
    by_lead = scores.geodino.plot().axes[0]
    np.testing.assert_array_equal(by_lead.lines[0].get_ydata(), scores.rmse)


def test_plot_selects_one_start_of_archive(archive):
    figure = archive.geodino.plot(date="2024-01-03", day=2)
    assert figure.axes[0].get_title("right").startswith("5 Jan")
    with pytest.raises(geodino.GeoDinoError, match="2 start dates"):
        archive.geodino.plot()


@pytest.mark.parametrize(("dates", "message"), [([], "empty"), ("2024-02-01", "2024-02-01")])
def test_hindcast_rejects_invalid_dates(maps, dates, message):
    with pytest.raises(geodino.GeoDinoError, match=message):
        maps.geodino.hindcast(dates)


def test_hindcast_rejects_oversized_archive(maps, monkeypatch):
    monkeypatch.setattr(archives, "MAX_ARCHIVE_VALUES", 10_000)
    with pytest.raises(geodino.GeoDinoError, match="18,432 values"):
        archives.run_hindcast(maps, DATES, ForecastOptions(**OPTIONS))
