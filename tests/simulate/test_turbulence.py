from dataclasses import replace

import numpy as np
import pytest
import torch
import xarray as xr

from geodino import GeoDinoError
from geodino.cli import main
from geodino.simulate import turbulence
from geodino.simulate.recipes import KOLMOGOROV, RECIPES, FlowConfig, Size
from geodino.simulate.turbulence import get_simulation_path, simulated

SMALL = replace(
    KOLMOGOROV, cells=16, frames=3, spin_up=0.2, warm_up=0.1, sizes={"cpu": Size(32, 2, 1, 1)}
)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(turbulence, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setitem(RECIPES, "kolmogorov", SMALL)
    return tmp_path / "cache" / "simulated"


def test_command_writes_distinct_trajectories_with_splits(tmp_path):
    assert main(["simulate", "kolmogorov", "--output", str(tmp_path / "flow.nc")]) == 0
    flow = xr.load_dataset(tmp_path / "flow.nc")
    assert flow.identical(simulated("kolmogorov"))
    assert dict(flow.vorticity.sizes) == {"trajectory": 4, "time": 3, "y": 16, "x": 16}
    assert flow.vorticity.dtype == np.float32
    assert flow.periodic == 1
    assert list(flow.split) == ["train", "train", "validation", "test"]
    assert len(np.unique(flow.vorticity[:, 0, 0, 0])) == 4


def test_step_approximates_next_frame():
    frames = torch.from_numpy(simulated("kolmogorov").vorticity.values)
    error = (SMALL.step(frames[:, 0]) - frames[:, 1]).norm()
    assert error < 0.5 * (frames[:, 0] - frames[:, 1]).norm()


def test_interrupted_run_resumes_and_result_is_cached(cache, monkeypatch):
    whole = simulated("kolmogorov", device="cpu").load()
    get_simulation_path("kolmogorov").unlink()
    solve, remaining_calls = FlowConfig.solve, [None] * 3

    def solve_until_exhausted(recipe, noise):
        remaining_calls.pop()
        return solve(recipe, noise)

    monkeypatch.setattr(FlowConfig, "solve", solve_until_exhausted)
    monkeypatch.setattr(turbulence, "map_in_parallel", map)
    with pytest.raises(IndexError):
        simulated("kolmogorov", device="cpu")
    assert not list(cache.glob("*.nc"))
    remaining_calls.append(None)
    xr.testing.assert_allclose(simulated("kolmogorov", device="cpu"), whole, atol=1e-4)
    assert simulated("kolmogorov").sizes["trajectory"] == 4
    assert not list(cache.rglob("*.npy"))


def test_changed_parameters_invalidate_cache(monkeypatch):
    before = simulated("kolmogorov")
    monkeypatch.setitem(
        RECIPES, "kolmogorov", replace(SMALL, equation=replace(SMALL.equation, drag=1.0))
    )
    assert simulated("kolmogorov").vorticity.std() < before.vorticity.std()


def test_cache_keys_equal_those_of_release_0_1(cache, monkeypatch):
    monkeypatch.setitem(RECIPES, "kolmogorov", KOLMOGOROV)
    monkeypatch.setattr(turbulence, "_solve_missing", None)
    cache.mkdir(parents=True)
    keys = {"kolmogorov": "b848075d3a2c", "mcwilliams": "adeeb0475de1", "li": "556475b71de8"}
    for recipe, key in keys.items():
        (expected := cache / f"{recipe}-cpu-{key}.nc").touch()
        assert get_simulation_path(recipe) == expected


def test_command_replaces_foreign_file_only_with_overwrite(tmp_path):
    xr.Dataset({"notes": 1}).to_netcdf(output := tmp_path / "flow.nc")
    command = ["simulate", "kolmogorov", "--output", str(output)]
    assert main(command) == 1
    assert "notes" in xr.load_dataset(output)
    assert [main([*command, "--overwrite"]), main(command)] == [0, 0]


def test_damaged_cache_raises():
    get_simulation_path("kolmogorov").write_bytes(b"half a file")
    with pytest.raises(GeoDinoError, match="delete it"):
        simulated("kolmogorov")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("burgers --output a.nc", "kolmogorov, mcwilliams, li"),
        ("li --output a.nc --size huge", "cpu, paper"),
        ("li --output a.nc --device abacus", "not available"),
        ("li --output a.csv", "ends in .nc"),
    ],
)
def test_invalid_arguments_are_refused_before_solving(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(["simulate", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
