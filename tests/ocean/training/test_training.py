import subprocess
import sys
from pathlib import Path

import pytest

from geodino import GeoDinoError
from geodino.cli import main
from geodino.nn.weights import hash_weights
from geodino.ocean.model.model import DEFAULT_WEIGHTS_PATH, OceanModel, load_model, save_model
from geodino.ocean.training import run
from geodino.ocean.training.config import Training
from geodino.runtime.config import load_config

CONFIGS = Path(__file__).parents[3] / "configs"
SMALL = "[scratch]\noptions = {width = 8}"


def train_from_file(path):
    return run.train(load_config(path, Training))


def test_train_command_fits_encoder_and_pair_from_scratch(write_config, capsys):
    scratch = f"{SMALL}\nprior_steps = 2\ncompanion = {{steps = 1, batch = 1}}"
    config = write_config(tables=f"{scratch}\n[[simulation]]\nruns = 1\ntracks = true")
    assert main(["train", str(config)]) == 0
    assert "Validation error" in capsys.readouterr().out
    model = load_model(config.with_suffix(".safetensors"))
    assert model.options["width"] == 8
    assert model.dynamics.dino.coefficient_network.project.weight.abs().max() > 0
    assert model.dynamics.unet.project.weight.abs().max() > 0
    assert hash_weights(model.encoder) != hash_weights(OceanModel().encoder)


def test_fine_tuning_keeps_weights_that_validate_better(write_config, tmp_path):
    model = OceanModel("extrapolation")
    model.encoder = load_model(DEFAULT_WEIGHTS_PATH).encoder
    model.dynamics.gain.data.fill_(-0.5)
    save_model(model, tmp_path / "poor.safetensors")
    result = train_from_file(
        write_config(tables='initial = "poor.safetensors"', steps=20, learning_rate=0.1)
    )
    assert result.score < result.initial_score
    assert load_model(result.output).dynamics.gain > -0.5


def test_fine_tuning_discards_weights_that_validate_worse(write_config):
    config = write_config(steps=3, learning_rate=0.02)
    earlier = config.with_suffix(".safetensors")
    earlier.write_bytes(DEFAULT_WEIGHTS_PATH.read_bytes())
    assert train_from_file(config).output is None
    assert earlier.read_bytes() == DEFAULT_WEIGHTS_PATH.read_bytes()


def test_torchrun_averages_gradients_of_two_processes(write_config):
    alone, together = (write_config(name, SMALL) for name in ("alone", "together"))
    train_from_file(alone)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    loopback = ["--standalone", "--local-addr", "127.0.0.1"]
    command = [*torchrun, *loopback, "-m", "geodino", "train", together]
    assert subprocess.check_output(command, text=True, timeout=300).count("Wrote") == 1
    one, two = (load_model(c.with_suffix(".safetensors")).dynamics for c in (alone, together))
    assert (
        1e-7
        < (one.coefficient_network.project.bias - two.coefficient_network.project.bias).abs().max()
        < 1e-3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": "train_until = 2005-06-20\nvalidate_from = 2005-06-15"}, "overlaps"),
        ({"data": "gap_days = 40"}, "leaves no two days"),
        ({"data": "validation = false"}, "validates on no data"),
        ({"files": "absent.nc"}, "absent.nc"),
        ({"step": 3}, "unknown key 'optimisation.step'"),
        ({"tables": "[scratch]\noptions = {depth = 3}"}, "depth"),
    ],
)
def test_train_rejects_invalid_configuration(write_config, options, message):
    with pytest.raises(GeoDinoError, match=message):
        train_from_file(write_config(**options))


@pytest.mark.parametrize("name", ["ocean", "finetune", "paper-kuroshio"])
def test_bundled_configurations_are_valid(name):
    assert load_config(CONFIGS / f"{name}.toml", Training).data
