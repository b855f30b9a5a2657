import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.cli import main
from geodino.ocean.daily import clock
from geodino.ocean.daily.scorecard import SCORES, pool_recent_scores
from geodino.runtime.paths import ASSETS

from .conftest import DONE


def assert_equal_to_verify(job):
    for start, rows in job.read_scorecard().groupby("start"):
        forecast, table = job.bay / start / "forecast.nc", job.directory / "verify.csv"
        arguments = [forecast, "--against", job.incoming, "--output", table]
        assert main(["verify", *map(str, arguments)]) == 0
        verified = pd.read_csv(table).query("lead > 0")
        columns = ["lead", *SCORES]
        np.testing.assert_allclose(rows[columns], verified[columns], rtol=1e-5)  # its six digits


def test_scorecard_equals_verify_and_pools_squared_errors(model_job):
    job = model_job
    job.configure("members = 2")
    job.add_days_and_run(1, 2, 3)
    rows = job.read_scorecard()
    assert rows.lead.tolist() == [1, 2, 1]
    assert_equal_to_verify(job)
    pooled = pool_recent_scores(job.archive.read_runs())
    assert pooled.forecasts.tolist() == [2, 1]
    np.testing.assert_allclose(pooled.rmse, (rows.rmse**2).groupby(rows.lead).mean() ** 0.5)

    runs = job.archive.read_runs()
    runs[1].scores[0]["bbox"] = "0 1 0 1"
    assert pool_recent_scores(runs).forecasts.tolist() == [1, 1, 1]


def test_revised_maps_change_no_score(job):
    job.add_days_and_run(1, 2)
    first = job.read_scorecard()
    job.write_days(1, 2, strength=0.9)
    assert job.run() == DONE
    job.add_days_and_run(3)
    later = job.read_scorecard()
    pd.testing.assert_frame_equal(later[:1], first)
    assert later.persistence_rmse[1] == pytest.approx(2 * first.persistence_rmse[0], rel=0.05)


def test_models_are_scored_separately(model_job):
    model_job.add_days_and_run(1)
    model_job.configure(f"model = '{ASSETS / 'extrapolation.safetensors'}'")
    model_job.add_days_and_run(2, 3)
    pooled = pool_recent_scores(model_job.archive.read_runs()).query("lead == 1")
    assert pooled.forecasts.tolist() == [1, 1]
    assert all(model_hash in model_job.read_page() for model_hash in pooled.model_hash)


@pytest.mark.slow
def test_two_weeks_of_kuroshio_equal_verify(model_job, reference_data, monkeypatch):
    job = model_job
    monkeypatch.setattr(clock, "datetime", pd.Timestamp)
    job.configure(regions='[regions.bay]\nbbox = [132, 146, 28, 38]\ninput = "incoming"', days=10)
    maps = xr.load_dataset(reference_data / "ocean" / "kuroshio_jma_2026.nc")
    for day in range(-14, 0):
        maps.isel(time=[day]).to_netcdf(job.incoming / f"day{day}.nc")
        assert job.run() == DONE
    assert len(job.read_scorecard()) == sum(min(later, 10) for later in range(14))
    assert_equal_to_verify(job)
