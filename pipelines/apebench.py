"""Compare the multi-scale DINO with FNO and U-Net on four 2-D scenarios of APEBench.

    python pipelines/apebench.py --minutes 5 --output runs/apebench

The scenarios, initial conditions, seeds and sizes are those of APEBench 0.1.1 (Koehler et al.
2024), solved by exponax. Each model trains for the same CPU time, in Geo-DINO's own loop.
The score is the relative L2 error at step 10 from each test trajectory's first state. Run it again
to resume.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import exponax
import jax
import numpy as np
import pandas as pd
import torch
import typer
import xarray as xr
from exponax import ic
from exponax.stepper import generic, reaction

from geodino.fields.frames import Frames, collect_frames
from geodino.fields.metrics import Predictor, compute_errors, make_predictor, predict_persistence
from geodino.fields.objective import initialise_model, train_field_model
from geodino.fields.presets import Preset, resolve_hyperparameters
from geodino.runtime.atomic_write import write_atomically
from geodino.training.loop import DivergenceError, Schedule

SCORED_STEP = 10
CANDIDATE, BASELINES = "dino-multiscale", ("fno", "unet")
# The seed, trajectories and steps of each split. APEBench has no validation split.
SPLITS = {"train": (0, 50, 50), "validation": (1, 8, SCORED_STEP), "test": (773, 30, SCORED_STEP)}
FOURIER_SERIES = ic.RandomTruncatedFourierSeries(2, cutoff=5, max_one=True)


@dataclass(frozen=True)
class Scenario:
    build_stepper: Callable[[int], Any]  # from the points along each axis
    initial_conditions: tuple[Any, ...] = (FOURIER_SERIES,)  # a generator for each channel
    warm_up_steps: int = 0


SCENARIOS = {
    "diff_adv_diff": Scenario(
        lambda points: generic.DifficultyLinearStepper(2, points, linear_difficulties=(0, -4, 4))
    ),
    "diff_burgers": Scenario(
        lambda points: generic.DifficultyConvectionStepper(
            2, points, linear_difficulties=(0, 0, 1.5), convection_difficulty=1.5, conservative=True
        ),
        (FOURIER_SERIES, FOURIER_SERIES),
    ),
    "diff_ks": Scenario(
        lambda points: generic.DifficultyNonlinearStepper(
            2, points, linear_difficulties=(0, 0, -1.2, 0, -15), nonlinear_difficulties=(0, 0, -6)
        ),
        warm_up_steps=500,
    ),
    "phy_gs": Scenario(
        lambda points: exponax.RepeatedStepper(
            reaction.GrayScott(
                2,
                domain_extent=1.0,
                num_points=points,
                dt=1.0,
                feed_rate=0.04,
                kill_rate=0.06,
                diffusivity_1=2e-5,
                diffusivity_2=1e-5,
            ),
            10,
        ),
        (ic.RandomGaussianBlobs(2, one_complement=True), ic.RandomGaussianBlobs(2)),
    ),
}


def solve_split(scenario: Scenario, split: str, points: int) -> np.ndarray:
    """Return (trajectory, time, channel, y, x), from the initial state on."""
    seed, trajectory_count, step_count = SPLITS[split]
    stepper = scenario.build_stepper(points)
    states = exponax.build_ic_set(
        ic.RandomMultiChannelICGenerator(list(scenario.initial_conditions)),
        num_points=points,
        num_samples=trajectory_count,
        key=jax.random.PRNGKey(seed),
    )
    states = jax.vmap(exponax.repeat(stepper, scenario.warm_up_steps))(states)
    return np.asarray(jax.vmap(exponax.rollout(stepper, step_count, include_init=True))(states))


def load_scenario(name: str, points: int, directory: Path) -> Frames:
    """Load all splits, after solving any that `directory` lacks."""
    datasets = []
    for split in SPLITS:
        path = directory / f"{name}-{points}-{split}-exponax{exponax.__version__}.npy"
        if not path.exists():
            with write_atomically(path) as staged:
                np.save(staged, solve_split(SCENARIOS[name], split, points))
        channels = np.moveaxis(np.load(path), 2, 0)
        dims = ("trajectory", "time", "y", "x")
        fields = {f"channel_{index}": (dims, values) for index, values in enumerate(channels)}
        datasets.append(xr.Dataset(fields, {"split": split}, {"periodic": 1}))
    return collect_frames(datasets)


def compute_relative_error(predict: Predictor, frames: Frames, split: str) -> float:
    errors = [
        compute_errors(predict(run[None, :1], SCORED_STEP), run[None, 1:]).relative_l2[0, -1]
        for run in frames.splits[split]
    ]
    return float(np.mean(errors))


def evaluate_network(
    network: str, frames: Frames, learning_rate: float, minutes: float, directory: Path
) -> dict[str, float]:
    preset = Preset(network=network, learning_rate=learning_rate)
    hyperparameters = resolve_hyperparameters(preset, frames.spec, "cpu")
    model = initialise_model(frames, network, hyperparameters, seed=0)
    schedule = Schedule(minutes=minutes, learning_rate=learning_rate)
    try:
        step_count = train_field_model(
            model, frames, hyperparameters, schedule, directory, time.process_time
        )
    except DivergenceError:
        return {"validation": np.inf, "test": np.inf}
    errors = {
        split: compute_relative_error(make_predictor(model), frames, split)
        for split in ("validation", "test")
    }
    return errors | {"optimiser_steps": step_count}


def main(
    output: Path = Path("runs/apebench"),
    minutes: Annotated[float, typer.Option(help="The CPU time of each training run.")] = 5.0,
    scenarios: str = ",".join(SCENARIOS),
    points: Annotated[int, typer.Option(help="Along each axis; a multiple of 16.")] = 160,
    rates: Annotated[
        str, typer.Option(help="Learning rates; each model's best on validation is reported.")
    ] = "0.003,0.01",
) -> None:
    if unknown := set(scenarios.split(",")) - set(SCENARIOS):
        raise typer.BadParameter(f"{unknown} not in {list(SCENARIOS)}", param_hint="--scenarios")
    torch.set_num_threads(1)
    rows = []
    for name in scenarios.split(","):
        frames = load_scenario(name, points, output / "data")
        errors = {
            split: compute_relative_error(predict_persistence, frames, split)
            for split in ("validation", "test")
        }
        rows.append({"scenario": name, "model": "persistence"} | errors)
        for network in (CANDIDATE, *BASELINES):
            for rate in map(float, rates.split(",")):
                scores = evaluate_network(network, frames, rate, minutes, output / "checkpoints")
                rows.append({"scenario": name, "model": network, "learning_rate": rate} | scores)
                print(rows[-1], flush=True)

    runs = pd.DataFrame(rows).assign(minutes=minutes, points=points)
    selected = runs.sort_values("validation").drop_duplicates(["scenario", "model"])
    summary = selected.pivot(index="scenario", columns="model", values="test")
    summary["ratio_to_best_baseline"] = summary[CANDIDATE] / summary[list(BASELINES)].min(axis=1)
    for file_name, table in {"runs.csv": runs, "summary.csv": summary.reset_index()}.items():
        with write_atomically(output / file_name) as staged:
            table.to_csv(staged, index=False, float_format="%.4g")
    print(summary.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    typer.run(main)
