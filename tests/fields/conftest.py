import numpy as np
import pytest
import torch
import xarray as xr

from geodino.cli import main
from geodino.simulate.recipes import RECIPES, make_mcwilliams_field
from geodino.simulate.vorticity import Equation, Solver


@pytest.fixture(scope="session")
def flow():
    """Small decaying turbulence, laid out as `geodino simulate mcwilliams` lays out its own."""
    noise = torch.randn(8, 64, 64, generator=torch.Generator().manual_seed(0))
    solver, frames = Solver(Equation(viscosity=0.02), 64), [make_mcwilliams_field(noise)]
    for _ in range(6):
        frames.append(solver(frames[-1], 0.1))
    position = np.arange(32) * RECIPES["mcwilliams"].equation.domain_extent / 32
    return xr.Dataset(
        {
            "vorticity": (
                ("trajectory", "time", "y", "x"),
                torch.stack(frames[1:], 1)[..., ::2, ::2],
            )
        },
        coords={
            "split": ("trajectory", ["train"] * 5 + ["validation", "test", "test"]),
            "time": np.arange(6) * 0.1,
            "y": position,
            "x": position,
        },
        attrs={"recipe": "mcwilliams", "periodic": 1},
    )


@pytest.fixture(scope="session")
def flow_file(flow, tmp_path_factory):
    path = tmp_path_factory.mktemp("flow") / "flow.nc"
    flow.to_netcdf(path)
    return path


@pytest.fixture(scope="session")
def fire():
    """A factory of runs in which warm, sooty puffs drift along a duct of 10 by 28 cells."""

    def make_run(seed, frames=12):
        rng = np.random.default_rng(seed)
        time, z, x = np.arange(frames) * 0.5, np.arange(10) * 0.4, np.arange(28) * 0.4
        phase = x - 0.8 * time[:, None, None] + rng.uniform(0, 7)
        puffs = (1.2 + np.sin(phase)) * np.exp(z[:, None] / 3) * rng.uniform(0.8, 1.2)
        dims = ("time", "z", "x")
        return xr.Dataset(
            {"temperature": (dims, 20 + 50 * puffs, {"units": "C"}), "soot": (dims, 1e-4 * puffs)},
            coords={"time": time, "z": z, "x": x, "y": 1.0},
            attrs={"periodic": 0},
        )

    return make_run


def train_from_toml(directory, fields, optimisation="steps = 2"):
    (directory / "train.toml").write_text(
        f'output = "model.safetensors"\nwork = "work"\n'
        f"[fields]\n{fields}\n[optimisation]\n{optimisation}\n"
    )
    return main(["train", str(directory / "train.toml")])


@pytest.fixture(scope="session")
def flow_model(flow_file, tmp_path_factory):
    directory = tmp_path_factory.mktemp("flow-model")
    fields = f"files = ['{flow_file}']\noptions = {{ width = 4 }}"
    assert train_from_toml(directory, fields, "steps = 120\nlearning_rate = 0.04") == 0
    return directory / "model.safetensors"


@pytest.fixture(scope="session")
def fire_model(fire, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fire-model")
    for seed in range(5):
        run = fire(seed)
        run.where((run.x > 1) | (run.z > 1)).to_netcdf(
            directory / f"run{seed}.nc"
        )  # a corner has no mesh
    assert train_from_toml(directory, "files = ['run*.nc']\nhistory = 4\nhorizon = 2") == 0
    return directory / "model.safetensors"


@pytest.fixture(scope="session")
def run_training():
    return train_from_toml
