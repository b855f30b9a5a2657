"""A GPU gives what a CPU gives. Skipped where there is none."""

import copy

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

import geodino
from geodino.ocean.model.model import DEFAULT_WEIGHTS_PATH, load_model
from geodino.ocean.training.loss import compute_loss
from geodino.ocean.training.simulation import simulate_maps
from geodino.ocean.training.sources import ExampleSource, draw_batch
from geodino.ocean.training.windows import WindowSampler

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def test_forecasts_agree():
    cpu, gpu = (
        geodino.open_sample().geodino.forecast("agulhas", density=0.5, members=2, device=device)
        for device in ("cpu", "cuda")
    )
    assert (gpu.ugos - cpu.ugos).std() < 0.005 * cpu.ugos.std()


def test_gradients_agree():
    model = load_model(DEFAULT_WEIGHTS_PATH)
    source = ExampleSource("", [WindowSampler(simulate_maps(0, is_mapped=True))], [0], 2, 1.0)
    batch = draw_batch([source], model, 2, 0.0, np.random.default_rng(0))

    def compute_gradient(device):
        dynamics, example = copy.deepcopy(model.dynamics).to(device), batch.to(device)
        compute_loss(dynamics(example.state, 10), example, energy_weight=1).backward()
        return parameters_to_vector(p.grad.contiguous().cpu() for p in dynamics.parameters())

    cpu, gpu = compute_gradient("cpu"), compute_gradient("cuda")
    assert (gpu - cpu).norm() < 0.02 * cpu.norm()
