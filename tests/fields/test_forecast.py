from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy.interpolate import griddata

from geodino import GeoDinoError
from geodino.fields.model.model import WEIGHTS_SCHEMA, load_field_model, save_field_model
from geodino.fields.training import FieldTrainingConfig
from geodino.nn.weights import read_weights_header, save_weights
from geodino.ocean.model.model import DEFAULT_WEIGHTS_PATH, load_model
from geodino.runtime.config import load_config


def compute_rmse(forecast, truth):
    return float(np.sqrt(((forecast - truth) ** 2).mean()))


def test_dino_learns_vorticity_dynamics_from_frames(flow, flow_model):
    test = flow.isel(trajectory=flow.split == "test")
    forecast = test.isel(time=[0]).geodino.forecast(model=flow_model, steps=5)
    np.testing.assert_allclose(forecast.time, test.time)
    assert list(forecast.split) == ["test", "test"]
    np.testing.assert_array_equal(forecast.vorticity[:, 0], test.vorticity[:, 0])
    truth = test.vorticity.values
    assert compute_rmse(forecast.vorticity.values[:, 5], truth[:, 5]) < 0.15 * compute_rmse(
        truth[:, 0], truth[:, 5]
    )
    assert load_field_model(flow_model).dynamics.green.power.item() == pytest.approx(1, abs=0.15)


def test_encoder_beats_cubic_interpolation(flow, flow_model):
    frame = flow.isel(trajectory=-1, time=[2])
    sparse = frame.geodino.sparsify(0.3, seed=1)
    analysis = frame.geodino.reconstruct(model=flow_model, density=0.3, seed=1).vorticity.values[0]
    np.testing.assert_array_equal(
        sparse.geodino.reconstruct(model=flow_model).vorticity[0], analysis
    )
    truth, is_observed = frame.vorticity.values[0], sparse.vorticity.notnull().values[0]
    assert is_observed.mean() == pytest.approx(0.3, abs=0.05)
    cubic = griddata(
        np.argwhere(is_observed), truth[is_observed], tuple(np.indices(is_observed.shape)), "cubic"
    )
    is_interpolated = np.isfinite(cubic)
    assert compute_rmse(analysis[is_interpolated], truth[is_interpolated]) < 0.8 * compute_rmse(
        cubic[is_interpolated], truth[is_interpolated]
    )


def test_forecast_uses_last_frames_in_any_dimension_order(fire, fire_model):
    run = fire(9)
    forecast = run.geodino.forecast(model=fire_model, density=0.5, days=3)
    assert forecast.temperature.shape == (4, 10, 28)
    assert forecast.temperature.units == "C"
    np.testing.assert_allclose(forecast.time, [5.5, 6, 6.5, 7])
    assert forecast.soot.isnull().sum() == 4 * 9
    other = run.isel(time=slice(-4, None)).transpose("x", "time", "z").drop_attrs(deep=False)
    xr.testing.assert_equal(other.geodino.forecast(model=fire_model, density=0.5, days=3), forecast)


def test_reconstruction_uses_only_devices_in_plane(fire, fire_model):
    run, rng = fire(9), np.random.default_rng(0)
    x, z = (xr.DataArray(rng.uniform(1.3, top, 21), dims="device") for top in (10.8, 3.6))
    values = run.temperature.interp(x=x, z=z).values
    values[:, -1] = 5000  # in another room
    devices = xr.Dataset(
        {"device_value": (("device_time", "device"), values)},
        coords={
            "device_time": run.time.values,
            "device_x": x,
            "device_y": ("device", [1.0] * 20 + [9.0]),
            "device_z": z,
            "device_quantity": ("device", ["temperature"] * 21),
        },
    )
    case = (run * 0).assign_attrs(periodic=0).merge(devices)
    analysis = case.geodino.reconstruct(model=fire_model, sampling="sensors").temperature[0]
    truth = run.temperature[-1]
    assert compute_rmse(analysis, truth) < 0.5 * compute_rmse(run.temperature.mean("time"), truth)
    xr.testing.assert_equal(
        case.drop_dims("time").geodino.reconstruct(model=fire_model).temperature[0], analysis
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda run: run.isel(time=[0, 1]), {}, "starts from 4 frames"),
        (lambda run: run.thin(time=2), {}, "frames 0.5 apart"),
        (lambda run: run.thin(x=2), {}, r"trained on \(10, 28\) cells"),
        (lambda run: run.drop_vars("soot"), {}, "needed are temperature, soot"),
        (lambda run: run.where(run.x < 0), {}, "Nothing is observed"),
        (lambda run: run, {"sampling": "sensors"}, "no devices"),
        (lambda run: run, {"sampling": "tracks"}, "no sampling 'tracks'"),
        (lambda run: run, {"density": 0}, "density"),
        (lambda run: run, {"steps": 10**9}, "Cannot forecast"),
        (lambda run: run, {"region": "kuroshio"}, "takes only"),
        (lambda run: run, {"model": None}, "bundled model is the ocean's"),
        (lambda run: run, {"model": DEFAULT_WEIGHTS_PATH}, "forecasts ocean currents"),
    ],
)
def test_invalid_forecast_request_raises(change, options, message, fire, fire_model):
    with pytest.raises(GeoDinoError, match=message):
        change(fire(9)).geodino.forecast(**{"model": fire_model} | options)


@pytest.mark.parametrize("is_listed", [True, False])
def test_concentration_stays_non_negative(fire, fire_model, tmp_path, is_listed):
    model = load_field_model(fire_model)
    model.dynamics.global_branch.project.bias.data[:8] = -3  # a sink of both variables
    model.dynamics.local_branch.project.bias.data[:8] = -3
    save_field_model(model, path := tmp_path / "sink.safetensors")
    if not is_listed:  # as in version 1
        header = read_weights_header(path)
        del header["non_negative"]
        save_weights(model, header, path, WEIGHTS_SCHEMA)
    run = fire(9)
    run["temperature"] -= 60  # a variable with negative input is not clamped
    forecast = run.geodino.forecast(model=path, steps=3, density=0.3)
    assert forecast.soot.min() == 0
    assert forecast.temperature[-1].max() < 0


def test_diverged_forecast_raises(fire, fire_model, tmp_path):
    model = load_field_model(fire_model)
    model.dynamics.global_branch.project.bias.data[:] = np.inf
    save_field_model(model, tmp_path / "unstable.safetensors")
    with pytest.raises(GeoDinoError, match="diverged at step 1"):
        fire(9).geodino.forecast(model=tmp_path / "unstable.safetensors", steps=1)


def test_ocean_loader_refuses_field_weights(fire_model):
    with pytest.raises(GeoDinoError, match="fields, not ocean currents"):
        load_model(fire_model)


def test_single_run_validates_on_last_frames(fire, run_training, tmp_path, capsys):
    fire(0).to_netcdf(tmp_path / "run.nc")
    assert run_training(tmp_path, "files = ['run.nc']\nmodel = 'unet'\nvariables = ['soot']") == 0
    assert "of persistence's squared error" in capsys.readouterr().out
    assert load_field_model(tmp_path / "model.safetensors").variables == ["soot"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("history = 2", "either files or a recipe"),
        ("files = ['run.nc']\nhistory = 9\nhorizon = 5", "runs of 14 frames"),
        ("files = ['run.nc']\noptions = { wdith = 3 }", "wdith"),
        ("files = ['run.nc']\nvariables = ['smoke']", "has temperature, soot"),
    ],
)
def test_invalid_configuration_reports_cause(fields, message, fire, run_training, tmp_path, capsys):
    fire(0).to_netcdf(tmp_path / "run.nc")
    assert run_training(tmp_path, fields) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("model", "learning_rate"), [("unet", 10), ("unet", 1e9)])
def test_diverged_training_keeps_previous_weights(
    model, learning_rate, flow_file, flow_model, run_training, tmp_path, capsys
):
    (tmp_path / "model.safetensors").write_bytes(flow_model.read_bytes())
    fields = f"files = ['{flow_file}']\nmodel = '{model}'"
    assert run_training(tmp_path, fields, f"steps = 6\nlearning_rate = {learning_rate}") == 1
    assert "Training diverged" in capsys.readouterr().err
    assert (tmp_path / "model.safetensors").read_bytes() == flow_model.read_bytes()


def test_changed_early_frame_invalidates_checkpoint(fire, run_training, tmp_path):
    run = fire(0)
    for checkpoint_count in (1, 2):
        run.soot[0, 0, 0] *= 2
        run.to_netcdf(tmp_path / "run.nc")
        assert run_training(tmp_path, "files = ['run.nc']\nmodel = 'resnet'", "steps = 1") == 0
        assert len(list(tmp_path.glob("work/checkpoint-*"))) == checkpoint_count


def test_training_does_not_replace_ocean_weights(flow_file, run_training, tmp_path, capsys):
    (tmp_path / "model.safetensors").write_bytes(DEFAULT_WEIGHTS_PATH.read_bytes())
    assert run_training(tmp_path, f"files = ['{flow_file}']") == 1
    assert "--overwrite" in capsys.readouterr().err


def test_fire_configuration_is_valid():
    config = load_config(Path(__file__).parents[2] / "configs" / "fire.toml", FieldTrainingConfig)
    assert config.fields.history == 50
