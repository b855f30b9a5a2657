"""The benchmarks' turbulence as Datasets: solved once, then kept in the user's cache."""

import hashlib
import json
import logging
import shutil
from dataclasses import asdict
from functools import partial
from pathlib import Path

import dask.array
import numpy as np
import torch
import xarray as xr
from filelock import FileLock
from platformdirs import user_cache_path

from geodino.errors import GeoDinoError
from geodino.nn.device import select_device
from geodino.runtime.atomic_write import write_atomically
from geodino.runtime.formats import SIMULATION
from geodino.runtime.hashing import DIGEST_LENGTH
from geodino.runtime.netcdf import open_netcdf
from geodino.runtime.parallel import map_in_parallel
from geodino.runtime.progress import track_progress
from geodino.simulate.recipes import FUNCTION_IDS, SPLITS, FlowConfig, Size, find_recipe

SOLVER_VERSION = 1  # part of the cache's key: raise it when the solver's results change
GPU_BATCH = 32  # on a CPU, trajectories go one by one, so that each stays in a core's cache

logger = logging.getLogger(__name__)
Trajectory = tuple[str, int]  # a split, and a number within it


def simulated(recipe: str, size: str = "cpu", device: str = "auto") -> xr.Dataset:
    """Open a simulation, after solving it if it is not in the user's cache.

    Args:
        recipe: "kolmogorov", "mcwilliams" or "li".
        size: "cpu", or "paper" for the paper's resolution and number of trajectories.
        device: Where the solver runs.

    Returns:
        Non-dimensional `vorticity` on (trajectory, time, y, x), lazily, with the `split` of each
        trajectory.
    """
    path = get_simulation_path(recipe, size, device)
    try:
        return open_netcdf(path)
    except OSError as error:
        raise GeoDinoError(f"The cached {path} is damaged; delete it and run again.") from error


def get_simulation_path(recipe: str, size: str = "cpu", device: str = "auto") -> Path:
    """Return the cached NetCDF file, after solving any trajectories that it still lacks."""
    flow = find_recipe(recipe)
    counts = flow.get_size(size)
    torch_device = select_device(device)
    key = hashlib.sha256(_serialise_parameters(flow, counts).encode()).hexdigest()[:DIGEST_LENGTH]
    parts_directory = user_cache_path("geodino") / "simulated" / f"{recipe}-{size}-{key}"
    path = parts_directory.with_suffix(".nc")
    parts_directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(parts_directory.with_suffix(".lock")):
        if not path.exists():
            _solve_missing(flow, counts, parts_directory, torch_device)
            with write_atomically(path) as staged:
                _join_trajectories(flow, counts, parts_directory).to_netcdf(
                    staged, engine="netcdf4"
                )
            shutil.rmtree(parts_directory)
    return path


def make_white_noise(recipe: FlowConfig, trajectory: Trajectory, cells: int) -> np.ndarray:
    """Return a trajectory's noise, which depends on neither the device nor the splits' sizes."""
    split, number = trajectory
    rng = np.random.default_rng([*recipe.name.encode(), SPLITS.index(split), number])
    return rng.standard_normal((cells, cells), dtype=np.float32)


def _serialise_parameters(recipe: FlowConfig, size: Size) -> str:
    values = asdict(recipe) | {"sizes": asdict(size), "version": SOLVER_VERSION}
    return json.dumps(values, default=lambda f: FUNCTION_IDS.get(f, f.__name__), sort_keys=True)


def _list_trajectories(size: Size) -> list[Trajectory]:
    return [(split, number) for split in SPLITS for number in range(getattr(size, split))]


def _get_part_path(parts_directory: Path, trajectory: Trajectory) -> Path:
    return parts_directory / "{}-{}.npy".format(*trajectory)


def _solve_missing(
    recipe: FlowConfig, size: Size, parts_directory: Path, device: torch.device
) -> None:
    missing = [
        each
        for each in _list_trajectories(size)
        if not _get_part_path(parts_directory, each).exists()
    ]
    logger.info("Solving %d trajectories of %s on %s.", len(missing), recipe.name, device)
    on_cpu = device.type == "cpu"
    batch_size = 1 if on_cpu else GPU_BATCH
    batches = [missing[start : start + batch_size] for start in range(0, len(missing), batch_size)]
    solve = partial(_solve_batch, recipe, size.solver_cells, parts_directory, device)
    solved = map_in_parallel(solve, batches) if on_cpu else map(solve, batches)
    for _ in track_progress(solved, "Solving", len(batches)):
        pass


@torch.inference_mode()
def _solve_batch(
    recipe: FlowConfig,
    cells: int,
    parts_directory: Path,
    device: torch.device,
    batch: list[Trajectory],
) -> None:
    noise = np.stack([make_white_noise(recipe, trajectory, cells) for trajectory in batch])
    solved = recipe.solve(torch.from_numpy(noise).to(device)).cpu().numpy()
    for trajectory, frames in zip(batch, solved, strict=True):
        with write_atomically(_get_part_path(parts_directory, trajectory)) as staged:
            np.save(staged, frames)


def _join_trajectories(recipe: FlowConfig, size: Size, parts_directory: Path) -> xr.Dataset:
    trajectories = _list_trajectories(size)
    shape = (recipe.frames, recipe.cells, recipe.cells)
    # Lazily, since the paper's sizes reach 8 GB.
    loads = [dask.delayed(np.load)(_get_part_path(parts_directory, each)) for each in trajectories]
    vorticity = dask.array.stack([dask.array.from_delayed(load, shape, "f4") for load in loads])
    position = np.arange(recipe.cells) * recipe.equation.domain_extent / recipe.cells
    return xr.Dataset(
        {"vorticity": (("trajectory", "time", "y", "x"), vorticity, {"units": "1"})},
        coords={
            "trajectory": np.arange(len(trajectories)),
            "split": ("trajectory", [split for split, _ in trajectories]),
            "time": np.arange(recipe.frames) * recipe.interval,
            "y": position,
            "x": position,
        },
        attrs={
            "recipe": recipe.name,
            "periodic": 1,
            "parameters": _serialise_parameters(recipe, size),
            **SIMULATION.attributes,
        },
    )
