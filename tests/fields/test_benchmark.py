import math
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

from geodino.cli import main
from geodino.fields.benchmark import run as benchmark_run
from geodino.fields.benchmark.datasets import load_benchmark
from geodino.fields.benchmark.report import summarise_run
from geodino.fields.benchmark.scoring import compute_enstrophy_spectrum, score_benchmark
from geodino.fields.metrics import compute_errors, predict_persistence
from geodino.fields.model.registry import build_dynamics
from geodino.fields.model.spec import FieldSpec
from geodino.fields.presets import load_presets, resolve_hyperparameters

ROOT = Path(__file__).parents[2]
CONFIGS = ROOT / "configs"


@pytest.fixture
def skip_report(monkeypatch):
    monkeypatch.setattr(benchmark_run, "write_report", lambda *_: pd.DataFrame())


@pytest.fixture
def run(flow_file, tmp_path):
    def run_command(*arguments, name="mcwilliams"):
        common = ["--input", str(flow_file), "--output", str(tmp_path), "--minutes", "0.001"]
        return main(["benchmark", name, *common, *arguments])

    return run_command


def test_repeated_invocations_accumulate_models(run, tmp_path, flow, monkeypatch):
    assert run("--models", "dino") == 0
    modification_time = (tmp_path / "runs" / "dino.nc").stat().st_mtime_ns
    (tmp_path / "mine.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Conv2d):\n"
        "    def __init__(self, inputs, outputs): super().__init__(inputs, outputs, 1)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert run("--models", "dino, mine:Net") == 0
    assert (tmp_path / "runs" / "dino.nc").stat().st_mtime_ns == modification_time

    scores = pd.read_csv(tmp_path / "scores.csv")
    assert list(scores)[:5] == ["model", "split", "step", "relative_l2", "mse"]
    assert scores.model.value_counts().to_dict() == {"dino": 5, "mine:Net": 5, "persistence": 5}
    test = flow.vorticity[flow.split == "test"]
    expected = ((test[:, 1:] - test[:, 0]) ** 2).mean(("trajectory", "y", "x"))
    np.testing.assert_allclose(scores[scores.model == "persistence"].mse, expected, rtol=1e-4)
    assert pd.read_csv(tmp_path / "summary.csv", index_col="model").optimiser_steps["dino"] > 0
    assert {path.stem for path in tmp_path.glob("*.png")} == {"fields", "correlation", "spectra"}

    assert run("--models", "dino", name="resolution") == 1  # other data in the same directory


def test_changed_early_training_frame_is_other_data(run, flow, tmp_path, skip_report, capsys):
    assert run("--models", "persistence") == 0
    changed = flow.copy(deep=True)
    changed.vorticity[0, 0, 0, 0] += 1
    changed.to_netcdf(tmp_path / "changed.nc")
    assert run("--models", "persistence", "--input", str(tmp_path / "changed.nc")) == 1
    assert "other data" in capsys.readouterr().err


def test_released_directory_refuses_changed_early_frames(released_data, capsys):
    changed = xr.load_dataset(released_data / "simulation.nc")
    changed.vorticity[:, :-1] *= 3
    changed.to_netcdf(source := released_data / "changed.nc")
    output = released_data / "benchmark"
    assert main(["benchmark", "mcwilliams", f"--input={source}", f"--output={output}"]) == 1
    assert "other data" in capsys.readouterr().err


def test_edited_user_module_retrains_its_model(run, tmp_path, monkeypatch, skip_report):
    (tmp_path / "edited.py").write_text(
        "from torch import nn\nfrom activation import activate\n"
        "class Net(nn.Conv2d):\n"
        "    def __init__(self, inputs, outputs): super().__init__(inputs, outputs, 1)\n"
        "    def forward(self, field): return activate(super().forward(field))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    for expression, expected_count in [("x", 1), ("x", 1), ("x.tanh()", 2)]:
        (tmp_path / "activation.py").write_text(f"def activate(x): return {expression}")
        for name in ("edited", "activation"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        assert run("--models", "edited:Net") == 0
        for pattern in ("edited-Net-*.safetensors", "checkpoint-*"):
            assert len(list(tmp_path.glob(f"runs/{pattern}"))) == expected_count


def test_diverged_model_fails_and_others_still_train(run, tmp_path, skip_report, capsys):
    (tmp_path / "models.toml").write_text("[resnet]\nlearning_rate = 1e6\n[unet]")
    assert run("--models", str(tmp_path / "models.toml")) == 1
    assert "resnet: Training diverged" in capsys.readouterr().err
    assert {path.stem for path in tmp_path.glob("runs/*.nc")} == {"persistence", "unet"}


@pytest.mark.parametrize("name", ["scores.csv", "fields.png"])
def test_foreign_report_file_needs_overwrite(run, tmp_path, skip_report, name):
    (tmp_path / name).write_text("notes")
    assert run("--models", "persistence") == 1
    assert not (tmp_path / "runs").exists()
    assert run("--models", "persistence", "--overwrite") == 0


def test_resolution_benchmark_scores_finer_grid(flow_file):
    data = load_benchmark("resolution", flow_file, "cpu", "cpu")
    assert data.frames.splits["train"][0].shape[-1] == 16
    scores = score_benchmark(predict_persistence, data)
    assert list(scores.split) == ["test", "twice-as-fine"]
    assert scores.field.shape == (1, 32, 32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--models", "dion"], "no model 'dion'; choose from dino"),
        (["--models", "nowhere:Net"], "Cannot import nowhere:Net"),
        (["--models", "os:getcwd"], "not a subclass"),
        (["--minutes", "0"], "give a time above 0"),
        (["--minutes", "nan"], "give a time above 0"),
        (["--size", "huge"], "no size 'huge'"),
    ],
)
def test_invalid_option_is_refused_before_writing(arguments, message, run, tmp_path, capsys):
    assert run(*arguments) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "message"), [("tunnel", "Give --input"), ("li", "not from"), ("lee", "no benchmark")]
)
def test_mismatched_input_is_refused(name, message, run, capsys):
    assert run(name=name) == 1
    assert message in capsys.readouterr().err


def test_tunnel_splits_hold_out_largest_fires(reference_data):
    frames = load_benchmark("tunnel", reference_data / "fds" / "tunnel", "cpu", "cpu").frames
    counts = {split: len(runs) for split, runs in frames.splits.items()}
    assert counts == {"train": 20, "validation": 2, "in-distribution": 3, "out-of-distribution": 5}
    assert frames.spec == FieldSpec((16, 240), 2, 50, 50, periodic=False)


def test_scores_follow_their_definitions_and_divergence_is_infinite():
    truth = torch.randn(1, 3, 1, 8, 8)
    scores = compute_errors(
        truth * torch.tensor([1.5, -1, math.nan]).view(1, 3, 1, 1, 1), truth
    ).squeeze()
    np.testing.assert_allclose(scores.relative_l2, [0.5, 2, math.inf], rtol=1e-5)
    np.testing.assert_allclose(scores.correlation, [1, -1, 0], rtol=1e-5)
    assert scores.mse[1] == pytest.approx(4 * truth[0, 1].square().mean().item(), rel=1e-5)


def test_enstrophy_of_plane_wave_lies_in_one_shell():
    x = torch.arange(16) * math.tau / 16
    spectrum = compute_enstrophy_spectrum(2 * torch.sin(3 * x + 4 * x[:, None]))
    np.testing.assert_allclose(spectrum, np.arange(1, 9) == 5, atol=1e-6)


def test_growing_rollout_has_few_stable_steps(flow_file):
    def predict_growth(history, steps):
        return history * 1.1 ** torch.arange(steps).view(-1, 1, 1, 1)

    data = replace(load_benchmark("mcwilliams", flow_file, "cpu", "cpu"), long_steps=40)
    steady, grown = (
        summarise_run(score_benchmark(f, data).isel(split=0))
        for f in (predict_persistence, predict_growth)
    )
    assert steady["stable_steps"] == 40
    assert 7 < grown["stable_steps"] < 20
    assert grown["spectrum_error"] > 10 * steady["spectrum_error"]


def test_stability_of_linear_map_equals_largest_eigenvalue():
    matrix = torch.diag(torch.linspace(0.1, 1.2, 12)) + torch.triu(torch.full((12, 12), 0.1), 1)
    measure_stability = runpy.run_path(ROOT / "pipelines" / "stability.py")["measure_stability"]
    rollout = measure_stability(lambda x: x @ matrix, torch.ones(12), 100, radius_count=1)
    assert rollout["greatest_radius"] == pytest.approx(1.2, abs=0.01)
    assert rollout["growth_per_step"] == pytest.approx(1.2, abs=0.01)


@pytest.mark.parametrize("table", ["table2.toml", "table3.toml"])
def test_ablations_have_distinct_parameter_counts(table):
    spec, presets = (
        FieldSpec((16, 16)),
        load_presets(["dino-paper", str(CONFIGS / table)]).values(),
    )
    networks = [
        build_dynamics(p.network, spec, resolve_hyperparameters(p, spec, "cpu").options)
        for p in presets
    ]
    assert len({sum(p.numel() for p in core.parameters()) for core in networks}) == 5
