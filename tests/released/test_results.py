"""Results of release 0.1 open whole, and commands continue from them."""

import pandas as pd
import pytest
import xarray as xr

import geodino
from geodino.cli import main
from geodino.runtime import formats
from geodino.runtime.outputs import identify_file


@pytest.fixture(autouse=True)
def enter_released_data(released_data, monkeypatch):
    monkeypatch.chdir(released_data)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("forecast.nc", formats.FORECAST),
        ("forecast.zarr", formats.FORECAST),
        ("forecast.png", formats.FIGURE),
        ("scores.csv", formats.VERIFICATION),
        ("sweep/sweep.nc", formats.SWEEP),
        ("sweep/sweep.csv", formats.SWEEP),
        ("sweep/sweep.png", formats.FIGURE),
        ("download/maps_2005-06-14.nc", formats.DOWNLOAD),
        ("daily/site/bay/latest.nc", formats.FORECAST),
        ("daily/site/bay/2005-06-14/observations.nc", formats.DAILY_OBSERVATIONS),
        ("simulation.nc", formats.SIMULATION),
        ("benchmark/runs/small.nc", formats.BENCHMARK_RUN),
        ("benchmark/runs/small-6f23f6695292.safetensors", formats.FIELD_WEIGHTS),
        ("weights/field_dino_paper.nc", formats.FIELD_FORECAST),
        ("maps.nc", None),
    ],
)
def test_format_is_identified(released_data, name, expected):
    assert identify_file(released_data / name) == expected


@pytest.mark.parametrize("name", ["forecast.nc", "forecast.zarr"])
def test_forecast_opens_unchanged(name):
    stored = xr.load_dataset(name, decode_timedelta=True)
    forecast = geodino.open_forecast(name)
    xr.testing.assert_equal(forecast.drop_vars("crs", errors="ignore"), stored)
    assert forecast.attrs.items() >= stored.attrs.items()


@pytest.mark.parametrize("name", ["simulation.nc", "sweep/sweep.nc", "benchmark/runs/small.nc"])
def test_open_forecast_refuses_other_formats(name):
    with pytest.raises(geodino.GeoDinoError, match="not a Geo-DINO forecast"):
        geodino.open_forecast(name)


def test_verify_reproduces_scores_and_replaces_them():
    expected = pd.read_csv("scores.csv")
    assert main(["verify", "forecast.nc", "--against", "maps.nc", "--output", "scores.csv"]) == 0
    columns = ["lead", "rmse", "persistence_rmse", "within_std"]
    # The truth's velocities beside land are now limited, which changes a few cells.
    pd.testing.assert_frame_equal(pd.read_csv("scores.csv")[columns], expected[columns], atol=2e-3)


def test_rerun_replaces_forecast_and_figure(released_data):
    previous_figure = (released_data / "forecast.png").read_bytes()
    assert main(["forecast", "--input", "maps.nc", "--days", "0", "--output", "forecast.nc"]) == 0
    assert geodino.open_forecast("forecast.nc").time.size == 1
    assert (released_data / "forecast.png").read_bytes() != previous_figure


def test_sweep_is_plotted():
    figure = xr.load_dataset("sweep/sweep.nc").geodino.plot()
    assert any(axes.get_lines() for axes in figure.axes)


def test_download_opens_as_observations():
    expected = xr.load_dataset("maps.nc").adt.sel(time=["2005-06-14"])
    actual = geodino.open_observations("download").adt
    xr.testing.assert_allclose(actual.variable, expected.variable)


def test_benchmark_keeps_finished_run():
    expected = pd.read_csv("benchmark/summary.csv")
    command = "benchmark mcwilliams --input simulation.nc --models variants.toml --minutes 0.01"
    assert main([*command.split(), "--output", "benchmark"]) == 0
    columns = ["model", "relative_l2_mean", "optimiser_steps"]
    pd.testing.assert_frame_equal(pd.read_csv("benchmark/summary.csv")[columns], expected[columns])


def test_daily_job_continues_site(released_data):
    region = released_data / "daily" / "site" / "bay"
    previous = (region / "2005-06-13" / "forecast.nc").read_bytes()
    maps = xr.load_dataset("maps.nc").drop_attrs(deep=False)
    maps.sel(time=["2005-06-15"]).to_netcdf("daily/incoming/2005-06-15.nc")
    assert main(["daily", "daily/daily.toml", "--date", "2005-06-15"]) == 0
    assert (region / "2005-06-13" / "forecast.nc").read_bytes() == previous
    latest = geodino.open_forecast(region / "latest.nc")
    assert latest.forecast_reference_time == pd.Timestamp("2005-06-15")
    assert len(pd.read_csv(region / "scorecard.csv")) == 3  # two leads of one run, one of another
