"""`geodino train` for the ocean: from a configuration to weights."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn

from geodino.errors import GeoDinoError
from geodino.nn.device import select_device
from geodino.nn.weights import hash_weights
from geodino.ocean.model.model import DEFAULT_WEIGHTS_PATH, OceanModel, load_model, save_model
from geodino.ocean.model.state import HORIZON_DAYS
from geodino.ocean.training.config import OceanOptimisation, SimulationConfig, Training
from geodino.ocean.training.day_store import open_day_store
from geodino.ocean.training.examples import Example, build_example
from geodino.ocean.training.loss import compute_loss, validate_dynamics
from geodino.ocean.training.prior_fitting import fit_priors
from geodino.ocean.training.series import Series
from geodino.ocean.training.simulation import simulate_maps
from geodino.ocean.training.sources import ExampleSource, draw_batch
from geodino.ocean.training.windows import WindowSampler
from geodino.runtime.hashing import hash_json
from geodino.runtime.progress import track_progress
from geodino.training.config import check_output
from geodino.training.distributed import get_rank, join_process_group
from geodino.training.driver import TrainingResult, accept_weights, train_network

log = logging.getLogger(__name__)

_EXAMPLES_PER_SIMULATION = 5


def train(
    config: Training, prepare_only: bool = False, overwrite: bool = False
) -> TrainingResult | None:
    """Store the training days, train, validate and write the weights.

    Args:
        config: What to train, and on what.
        prepare_only: Stop once the days are stored.
        overwrite: Replace `config.output` even if it holds no ocean weights.

    Returns:
        The scores; None with `prepare_only`, and in every process of torchrun but the first.
    """
    series = [Series(data) for data in config.data]
    check_output(config.output, [path for each in series for path in each.paths], overwrite)
    if not any(data.validation for data in config.data):
        raise GeoDinoError("The configuration validates on no data; leave validation on for some.")
    device = select_device(config.device)
    data_digest = hash_json(
        [(s.digest, s.config.model_dump(mode="json", exclude={"files"})) for s in series],
        [simulation.model_dump() for simulation in config.simulation],
    )
    config.work.mkdir(parents=True, exist_ok=True)
    with FileLock(config.work / "preparing.lock"):  # of several processes, the first does it all
        sources = _open_sources(config, series)
        model = _build_initial_model(config, sources[: len(series)], data_digest)
    if prepare_only:
        return None
    device = join_process_group(device)

    def optimise_dynamics(model: OceanModel, settings: OceanOptimisation) -> None:
        def compute_batch_loss(
            dynamics: nn.Module, progress: float, rng: np.random.Generator
        ) -> Tensor:
            batch = draw_batch(sources, model, settings.batch, progress, rng).to(device)
            return compute_loss(dynamics(batch.state, HORIZON_DAYS), batch, settings.energy_weight)

        key = {"data": data_digest, "options": model.options, "batch": settings.batch}
        key |= {"energy_weight": settings.energy_weight, "prior": hash_weights(model.encoder)}
        schedule = settings.build_schedule(config.seed)
        train_network(model.dynamics.to(device), compute_batch_loss, schedule, config.work, key)

    validation = [] if get_rank() else [(s, _build_validation_examples(model, s)) for s in series]
    initial_score = 1.0 if config.scratch or get_rank() else _score_model(model, validation)
    optimise_dynamics(model, config.optimisation)
    if config.scratch and config.scratch.companion:
        pair = OceanModel("paired", model.options)
        unet = _build_untrained_model("unet", {}, config.seed)
        pair.encoder = unet.encoder = model.encoder
        optimise_dynamics(unet, config.scratch.companion)
        pair.dynamics.dino, pair.dynamics.unet, model = model.dynamics, unet.dynamics, pair
    if get_rank():
        return None
    score, save = _score_model(model, validation), partial(save_model, model)
    return accept_weights(
        save, config.output, score, initial_score, is_fine_tuning=not config.scratch
    )


def _open_sources(config: Training, series: Sequence[Series]) -> list[ExampleSource]:
    sources = [
        ExampleSource(
            str(each.paths[0]),
            [WindowSampler(each.open_training_part(config.work))],
            (config.seed, index),
            each.config.samples,
            each.config.weight,
            each.config.emulate,
            each.config.reversible,
        )
        for index, each in enumerate(track_progress(series, "Storing days"))
    ]
    return sources + [
        _open_simulation(config, simulation, len(sources) + index)
        for index, simulation in enumerate(config.simulation)
    ]


def _open_simulation(config: Training, simulation: SimulationConfig, index: int) -> ExampleSource:
    is_mapped, directory = not simulation.tracks, config.work / "days"
    runs = [
        open_day_store(
            directory / f"simulation-{hash_json(run, is_mapped)}",
            partial(map, simulate_maps, [run], [is_mapped]),
        )
        for run in track_progress(range(simulation.runs), "Simulating")
    ]
    return ExampleSource(
        "The simulation",
        [WindowSampler(maps) for maps in runs],
        (config.seed, index),
        _EXAMPLES_PER_SIMULATION * simulation.runs,
        simulation.weight,
        "tracks" if simulation.tracks else None,
    )


def _build_untrained_model(name: str, options: dict[str, Any], seed: int) -> OceanModel:
    torch.manual_seed(seed)
    try:
        return OceanModel(name, options)
    except TypeError as error:
        raise GeoDinoError(f"scratch.options: {error}; see docs/training.md.") from error


def _build_initial_model(
    config: Training, sources: Sequence[ExampleSource], data_digest: str
) -> OceanModel:
    path = config.initial or DEFAULT_WEIGHTS_PATH
    if not config.scratch:
        return load_model(path)
    model = _build_untrained_model(config.scratch.core, config.scratch.options, config.seed)
    if steps := config.scratch.prior_steps:
        path = config.work / f"encoder-{hash_json(steps, config.seed, data_digest)}.safetensors"
        if not path.exists():
            fit_priors(model.encoder, sources, steps, config.seed)
            save_model(model, path)
    model.encoder = load_model(path).encoder
    return model


def _build_validation_examples(model: OceanModel, series: Series) -> list[Example]:
    return [e for pair in series.read_validation_cases() if (e := build_example(model, pair))]


def _score_model(model: OceanModel, validation: Sequence[tuple[Series, list[Example]]]) -> float:
    scores = []
    for series, examples in validation:
        if examples:
            scores.append(float(validate_dynamics(model.dynamics, examples).nanmean()))
            log.info("%s: %.3f of persistence's squared error", series.paths[0], scores[-1])
    if not scores:
        raise GeoDinoError("No validation case has observed sea; choose another region or split.")
    return sum(scores) / len(scores)
