import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.cli import main
from geodino.errors import GeoDinoError
from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.ingest import open_observations
from geodino.ocean.evaluation.verify import FULL_MAP, LEAD_ZERO, verify_forecast
from geodino.ocean.inference.io import write_forecast


@pytest.fixture
def drifters(ocean, tmp_path):
    """Three drifters on day 2, each 0.1 m/s faster eastward than the geostrophic current."""
    flow = ocean.make_perfect_forecast().isel(time=2, latitude=[5, 15, 25], longitude=20)
    table = flow.to_dataframe().reset_index().eval("uo = ugos + 0.1").eval("vo = vgos")
    table = table[["time", "latitude", "longitude", "uo", "vo"]]
    table.rename(columns={"uo": "uo (m/s)", "vo": "vo (m/s)"}).to_csv(
        tmp_path / "d.csv", index=False
    )
    return tmp_path / "d.csv"


@pytest.mark.parametrize(("first", "reference"), [(0, FULL_MAP), (1, LEAD_ZERO)])
def test_verify_prefers_start_map_as_persistence(ocean, first, reference):
    forecast = ocean.make_perfect_forecast()
    forecast["ugos"][0] += 1
    result = verify_forecast(forecast, ocean.make_maps(9, first))
    assert result.persistence_of == reference
    assert result.lead.values.tolist() == list(range(first, 5))
    assert result.rmse.sel(lead=4) < 1e-5
    assert (result.persistence_rmse.sel(lead=4) > 0.9) == (reference == LEAD_ZERO)


@pytest.mark.parametrize("spacing", [0.1, 0.4])
def test_verify_accepts_any_grid_and_longitude_convention(ocean, spacing):
    truth = ocean.make_maps(5, spacing=spacing).isel(latitude=slice(None, 3, -1))
    truth = truth.assign_coords(longitude=(truth.longitude + 180) % 360 - 180).sortby("longitude")
    result = verify_forecast(ocean.make_perfect_forecast(), truth).sel(lead=4)
    assert result.samples == truth.adt[0].size
    assert result.rmse_ratio < 0.35


def test_verify_scores_cells_adjacent_to_land(ocean):
    forecast = ocean.make_perfect_forecast().where(lambda maps: maps.longitude < 180)
    result = verify_forecast(forecast, ocean.make_maps(2, spacing=0.125))
    assert (result.samples == 64 * 32).all()
    np.testing.assert_allclose(result.coverage, 0.5)
    assert "50% of the observations" in result.comment


def test_verify_reports_lead_without_any_forecast(ocean):
    forecast = ocean.make_perfect_forecast()
    result = verify_forecast(forecast.where(forecast.time < forecast.time[2]), ocean.make_maps(3))
    assert result.coverage.values.tolist() == [1, 1, 0]
    assert result.rmse.isnull().values.tolist() == [False, False, True]


@pytest.mark.parametrize("form", ["dataset", "paths", "opened", "with drifters"])
def test_verify_compares_height_forecast_with_true_height(ocean, drifters, tmp_path, form):
    maps = add_geostrophic_velocities(ocean.make_maps(5))
    maps["ugos"] += 0.2  # the product's own correction, which the heights do not have
    maps.to_netcdf(path := tmp_path / "maps.nc")
    truth = {
        "dataset": lambda: maps,
        "paths": lambda: str(tmp_path / "map*.nc"),
        "opened": lambda: open_observations(path),
        "with drifters": lambda: [path, drifters],
    }[form]()
    forecast = ocean.make_perfect_forecast()
    for candidate, expected in ((forecast, 0), (forecast.drop_vars("adt"), 0.2)):
        rmse = verify_forecast(candidate, truth).rmse
        rmse = rmse.sel(truth="maps") if "truth" in rmse.dims else rmse
        np.testing.assert_allclose(rmse, expected, atol=1e-4)


def test_verify_warns_if_true_height_is_missing(ocean):
    velocities = add_geostrophic_velocities(ocean.make_maps(2)).drop_vars("adt")
    assert "only velocities" in verify_forecast(ocean.make_perfect_forecast(), velocities).comment


def test_verify_rejects_forecast_as_truth(ocean, tmp_path):
    forecast = ocean.make_perfect_forecast()
    write_forecast(forecast, tmp_path / "forecast.nc")
    for truth in (forecast, tmp_path / "forecast.nc"):
        with pytest.raises(GeoDinoError, match="forecast"):
            verify_forecast(forecast, truth)


def test_verify_interpolates_to_track_times(ocean):
    forecast = ocean.make_perfect_forecast()
    forecast["adt"] = 0 * forecast.adt + 0.01 * xr.DataArray(np.arange(5), dims="time")
    tracks = ocean.make_tracks(4)
    tracks["adt"].values[:] = 0.01 * ((tracks.time - forecast.time[0]) / np.timedelta64(1, "D"))
    result = verify_forecast(forecast, tracks)
    assert (result.truth, result.rmse.units, result.samples.sum()) == ("tracks", "m", 600)
    assert (result.rmse < 1e-6).all()
    np.testing.assert_allclose(result.persistence_rmse[1:], [0.015, 0.025, 0.035], atol=0.001)


def test_verify_warns_about_ageostrophic_drifters(ocean, drifters, caplog):
    result = verify_forecast(ocean.make_perfect_forecast(), open_observations(drifters))
    assert result.rmse.sel(lead=2) == pytest.approx(0.1, rel=1e-3)
    assert "drifters measure the total current" in result.comment
    assert result.comment in caplog.text


@pytest.mark.parametrize("velocities", [False, True])
@pytest.mark.parametrize("anomalous", ["forecast", "truth"])
def test_verify_converts_anomalies_with_mdt(ocean, anomalous, velocities):
    forecast, truth = (
        ocean.make_perfect_forecast(name="sla"),
        add_geostrophic_velocities(ocean.make_maps(5, name="sla")),
    )
    mdt = (0.1 * truth.latitude + 0 * truth.longitude).assign_attrs(units="m")
    absolute = add_geostrophic_velocities(
        (truth.sla + mdt).assign_attrs(units="m").to_dataset(name="adt")
    )
    if anomalous == "forecast":
        truth = absolute
    else:
        forecast = absolute.assign_coords(forecast.coords)
    truth = truth[[name for name in truth if ("gos" in name) == velocities]]
    with pytest.raises(GeoDinoError, match="--mdt"):
        verify_forecast(forecast, truth)
    assert (verify_forecast(forecast, truth, mdt=mdt).rmse < 1e-4).all()


def test_verify_rejects_incomparable_inputs(ocean):
    forecast, maps = ocean.make_perfect_forecast(), ocean.make_maps(3)
    for candidate, truth, message in [
        (forecast, ocean.make_maps(3, first=5), "no date in common"),
        (forecast, maps.assign_coords(latitude=maps.latitude - 60), "nothing of the forecast"),
        (forecast.drop_vars("adt"), ocean.make_tracks(2), "only velocities"),
        (forecast.isel(time=slice(1, None)), maps, "consecutive daily leads"),
        (maps, maps, "not a forecast"),
    ]:
        with pytest.raises(GeoDinoError, match=message):
            verify_forecast(candidate, truth)


def test_verify_command_scores_each_source(ocean, drifters, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_forecast(ocean.make_perfect_forecast(), "forecast.nc")
    ocean.make_maps(3).to_netcdf("maps.nc")
    ocean.make_tracks(2).to_netcdf("tracks.nc")
    command = ["verify", "forecast.nc", "--against", "maps.nc", "tracks.nc", str(drifters)]
    assert main([*command, "--output", "scores.csv"]) == 0
    assert f"against maps, beside persistence of {FULL_MAP}" in capsys.readouterr().out
    leads = pd.read_csv("scores.csv").groupby("truth").lead.agg(list).to_dict()
    assert leads == {"maps": [0, 1, 2], "tracks": [0, 1], "drifters": [2]}
    assert main([*command, "--output", "scores.csv"]) == 0
    pd.read_csv("scores.csv").assign(notes="mine").to_csv("scores.csv", index=False)
    assert main([*command, "--output", "scores.csv"]) == 1
    assert main([*command, "--output", "scores.csv", "--overwrite"]) == 0
    assert main(["plot", "scores.csv"]) == 0
    assert main([*command, "--output", str(drifters)]) == 1
    assert "would replace an input" in capsys.readouterr().err
