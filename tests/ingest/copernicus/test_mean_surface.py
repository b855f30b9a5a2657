"""The product mdt, and its use by default."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import geodino
from geodino.cli import main
from geodino.errors import GeoDinoError
from geodino.ingest import normalise

from .conftest import NEAR_REAL_TIME
from .stores import compute_mean_surface

LATITUDE = np.linspace(32, 38, 60)


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    time = pd.date_range("2026-03-09", periods=LATITUDE.size, freq="s")
    points = pd.DataFrame({"time": time, "latitude": LATITUDE, "longitude": LATITUDE + 120})
    points.assign(**{"sla (m)": 0.1}).to_csv("tracks.csv", index=False)
    points[::20].assign(**{"uo (m/s)": 0.1, "vo (m/s)": 0}).to_csv("drifters.csv", index=False)


@pytest.fixture
def service(service):
    """A coarse store, so that the globe is a few chunks."""
    store = service.stores[NEAR_REAL_TIME]
    store.latitude, store.longitude = np.arange(-89.0, 90, 2), np.arange(-179.0, 180, 2)
    return service


def log_out(monkeypatch):
    monkeypatch.delenv("COPERNICUSMARINE_SERVICE_USERNAME")
    monkeypatch.delenv("COPERNICUSMARINE_SERVICE_PASSWORD")


def assert_absolute(observations):
    heights = observations.obs_adt.dropna("obs")
    assert heights.size == LATITUDE.size
    np.testing.assert_allclose(heights, 0.1 + compute_mean_surface(heights.obs_latitude), atol=2e-4)


def test_download_writes_adt_less_sla(in_process, tmp_path):
    command = ["download", "--product", "mdt", "--bbox", "150", "160", "30", "40", "--output"]
    assert main([*command, "mdt.nc"]) == 0
    mdt = xr.load_dataset("mdt.nc").mdt
    assert mdt.sizes == {"latitude": 5, "longitude": 5}
    np.testing.assert_allclose(mdt[:, 0], compute_mean_surface(mdt.latitude), atol=2e-4)
    assert_absolute(geodino.open_observations("tracks.csv", mdt="mdt.nc"))
    (tmp_path / "notes.nc").write_text("mine")
    assert main([*command, "notes.nc"]) == 1
    assert (tmp_path / "notes.nc").read_text() == "mine"


def test_default_is_downloaded_once_and_credited(in_process, monkeypatch):
    observations = geodino.open_observations(["tracks.csv", "drifters.csv"])
    assert_absolute(observations)
    assert "E.U. Copernicus Marine Service Information" in observations.credit
    in_process.paths.clear()
    assert_absolute(geodino.open_observations("tracks.csv"))
    log_out(monkeypatch)
    assert_absolute(geodino.open_observations("tracks.csv"))
    assert in_process.paths == []


def test_download_without_output_fills_cache(in_process, monkeypatch):
    assert main(["download", "--product", "mdt"]) == 0
    log_out(monkeypatch)
    assert_absolute(geodino.open_observations("tracks.csv"))


def test_default_is_not_requested_unless_needed(in_process):
    geodino.open_observations("drifters.csv")
    anomalies = geodino.open_observations("tracks.csv", variables="sla")
    assert "obs_sla" in normalise(anomalies)
    assert in_process.paths == []


def test_without_login_anomalies_stay_and_mixed_input_names_download():
    assert "obs_sla" in geodino.open_observations("tracks.csv")
    with pytest.raises(GeoDinoError, match="geodino download --product mdt"):
        geodino.open_observations(["tracks.csv", "drifters.csv"])


def test_outage_fails_only_input_that_needs_mean_surface(in_process, caplog):
    in_process.faults["/token"] = 503
    assert "obs_sla" in geodino.open_observations("tracks.csv")
    assert "login service" in caplog.text
    with pytest.raises(GeoDinoError, match="login service"):
        geodino.open_observations(["tracks.csv", "drifters.csv"])


def test_forecast_of_anomalies_is_verified_after_login(in_process):
    anomalies = geodino.open_observations("tracks.csv", variables="sla")
    forecast = anomalies.geodino.forecast(bbox=(154, 156, 34, 36), days=1)
    assert "sla" in forecast
    later = pd.read_csv("tracks.csv", parse_dates=["time"])
    later["time"] += pd.Timedelta(days=1)
    expected = forecast.geodino.verify(geodino.open_observations(later, variables="sla"))
    actual = forecast.geodino.verify(geodino.open_observations(later))
    np.testing.assert_allclose(actual.rmse, expected.rmse, atol=1e-3)
