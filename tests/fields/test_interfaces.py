"""Field forecasts through the commands, the accessor and the forecast files."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import geodino
from geodino import GeoDinoError
from geodino.cli import main


@pytest.fixture(scope="module")
def truth(fire):
    return fire(9)


@pytest.fixture(scope="module")
def forecast(truth, fire_model):
    return truth.isel(time=slice(9)).geodino.forecast(model=fire_model, steps=5)


def test_commands_forecast_verify_and_plot(truth, forecast, fire_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth.to_netcdf("duct.nc")
    assert (
        main(f"forecast --input duct.nc --model {fire_model} --steps 5 --start-time 4".split()) == 0
    )
    with geodino.open_forecast("geodino_duct_t4.nc") as stored:
        xr.testing.assert_identical(stored, forecast)
    assert Image.open("geodino_duct_t4.png").width > 500

    assert main(["verify", "geodino_duct_t4.nc", "--against=duct.nc", "--output=scores.csv"]) == 0
    expected = forecast.geodino.verify(truth).rmse.values.ravel()
    np.testing.assert_allclose(pd.read_csv("scores.csv").rmse, expected, rtol=1e-5)
    assert main(["verify", "geodino_duct_t4.nc", "--against=duct.nc", "--output=scores.csv"]) == 0

    geodino.write_forecast(forecast[["soot"]].isel(time=[0, 1]), "short.nc")
    assert main(["plot", "short.nc", "--animate"]) == 0
    assert Image.open("short.gif").n_frames == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--output duct.nc --overwrite", "would replace an input"),
        ("--start-time 99", "choose 0 to 5.5"),
        ("--region kuroshio", "--region cannot be used"),
    ],
)
def test_invalid_forecast_command_writes_nothing(
    arguments, message, truth, fire_model, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    truth.to_netcdf("duct.nc")
    assert main(f"forecast --input duct.nc --model {fire_model} {arguments}".split()) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["duct.nc"]


def test_scores_equal_their_definitions(truth, forecast):
    jittered = truth.assign_coords(time=truth.time + 0.1).transpose("x", "time", "z")
    scores = forecast.geodino.verify(jittered).sel(variable="soot")
    assert list(scores.step) == [0, 1, 2, 3]
    actual = truth.soot.where(forecast.soot[0].notnull()).values
    for name, estimate in {"rmse": forecast.soot.values[2], "persistence_rmse": actual[8]}.items():
        expected = np.sqrt(np.nanmean((estimate - actual[10]) ** 2))
        assert scores[name].sel(step=2) == pytest.approx(expected, rel=1e-5)
    assert scores.samples.sel(step=2) == 10 * 28 - 9


def test_trajectories_are_matched_by_label(flow, flow_model, tmp_path):
    flow = flow.assign_coords(trajectory=np.arange(8))
    forecast = flow.isel(trajectory=[7, 6], time=[0]).geodino.forecast(model=flow_model, steps=2)
    geodino.write_forecast(forecast, tmp_path / "flow.zarr")
    stored = geodino.open_forecast(tmp_path / "flow.zarr")
    for selection in (stored, stored.isel(trajectory=0)):
        assert selection.geodino.verify(flow).rmse_ratio.sel(step=2) < 0.3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: run.isel(time=slice(9)), "no frame at the forecast's times"),
        (lambda run: "duct.nc", "must be a Dataset"),
        (lambda run: run.assign_coords(x=run.x + 1), "differ along x"),
        (lambda run: run.assign(temperature=run.temperature.assign_attrs(units="K")), "K and degC"),
    ],
)
def test_incompatible_truth_raises(change, message, truth, forecast):
    with pytest.raises(GeoDinoError, match=message):
        forecast.geodino.verify(change(truth))


def test_forecast_is_not_truth(forecast):
    with pytest.raises(GeoDinoError, match="truth is a Geo-DINO forecast"):
        forecast.geodino.verify(forecast)


def test_figure_shows_forecast_truth_and_error(truth, forecast):
    figure = forecast[["soot"]].geodino.plot(against=truth, step=2)
    drawn = {axes.get_title(): axes.collections[0].get_array() for axes in figure.axes}
    predicted, actual = forecast.soot.values[2], truth.soot.values[10]
    for kind, expected in {
        "Forecast": predicted,
        "Truth": actual,
        "Error": predicted - actual,
    }.items():
        np.testing.assert_allclose(
            drawn[f"{kind}, step 2 (+1)"].filled(np.nan), expected, atol=1e-9
        )
