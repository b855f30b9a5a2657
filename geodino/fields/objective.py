"""The initialisation and optimisation of a field model, for `train` and `benchmark` alike."""

import hashlib
import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from geodino.errors import GeoDinoError
from geodino.fields.frames import Frames, is_non_negative
from geodino.fields.metrics import make_predictor, predict_persistence, score_windows
from geodino.fields.model.model import FieldModel
from geodino.fields.model.registry import hash_network_source
from geodino.fields.presets import Hyperparameters
from geodino.runtime.hashing import hash_json
from geodino.training.driver import train_network
from geodino.training.loop import Clock, Schedule

_CALIBRATION_WINDOWS = 48
_SCORED_WINDOWS = 24


def sample_windows(
    frames: Frames, count: int, steps: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Draw `count` training histories, and up to `steps` frames after each, as all runs allow."""
    runs, history = frames.splits["train"], frames.spec.history
    length = min(history + steps, *map(len, runs))
    windows = []
    for run in (runs[index] for index in rng.integers(len(runs), size=count)):
        start = rng.integers(len(run) - length + 1)
        windows.append(run[start : start + length])
    batch = torch.stack(windows)
    return batch[:, :history], batch[:, history:]


@dataclass(frozen=True)
class FieldObjective:
    """The model's loss on random windows, whose rollouts lengthen as training progresses."""

    frames: Frames
    hyperparameters: Hyperparameters

    def __call__(self, model: nn.Module, progress: float, rng: np.random.Generator) -> Tensor:
        assert isinstance(model, FieldModel)
        steps = (1 + int(progress**2 * self.hyperparameters.unroll)) * model.spec.horizon
        history, truth = sample_windows(self.frames, self.hyperparameters.batch, steps, rng)
        return model.compute_loss(history.to(model.mean), truth.to(model.mean), progress)


def initialise_model(
    frames: Frames, network: str, hyperparameters: Hyperparameters, seed: int
) -> FieldModel:
    """Build an untrained model of `network`, calibrated on the training split of `frames`."""
    spec = frames.spec
    if min(map(len, frames.splits.get("train", [])), default=0) < spec.history + spec.horizon:
        raise GeoDinoError(
            f"Training with history={spec.history} and horizon={spec.horizon} needs runs of "
            f"{spec.history + spec.horizon} frames; give longer runs, or lower those two."
        )
    torch.manual_seed(seed)
    model = FieldModel(network, hyperparameters.options, spec, frames.variables, frames.grid)
    rng = np.random.default_rng(0)
    model.calibrate(*sample_windows(frames, _CALIBRATION_WINDOWS, spec.horizon, rng))
    model.invalid_cell_mask.copy_(frames.invalid_cell_mask)
    model.non_negative = [
        name
        for channel, name in enumerate(frames.variables)
        if all(is_non_negative(run[:, channel]) for run in frames.splits["train"])
    ]
    return model


def train_field_model(
    model: FieldModel,
    frames: Frames,
    hyperparameters: Hyperparameters,
    schedule: Schedule,
    work_directory: Path,
    get_time: Clock = time.monotonic,
) -> int:
    """Train a model in place, on its device.

    Args:
        model: From `initialise_model`.
        frames: The data, with a "train" split.
        hyperparameters: The batch size and the rollout length.
        schedule: The duration, learning rate and seed.
        work_directory: Holds the checkpoint, which only an identical run resumes.
        get_time: The clock of `schedule.minutes`, in seconds.

    Returns:
        The number of optimiser steps.
    """
    key = {
        "data": hash_frames(frames),
        "network": [model.network, hash_network_source(model.network)],
        "hyperparameters": hyperparameters.model_dump(mode="json"),
    }
    objective = FieldObjective(frames, hyperparameters)
    return train_network(model, objective, schedule, work_directory, key, get_time)


def compute_score(model: FieldModel, frames: Frames, split: str, steps: int) -> float:
    """Return the model's mean squared error over `steps` frames, divided by persistence's."""
    windows = frames.get_windows(split, steps, stride=1)
    windows = windows[:: math.ceil(len(windows) / _SCORED_WINDOWS)]
    model_mse, persistence_mse = (
        score_windows(predict, frames, windows)[0].mse.mean()
        for predict in (make_predictor(model.eval()), predict_persistence)
    )
    return float(model_mse / persistence_mse)


def hash_frames(frames: Frames) -> str:
    """Hash every value of the data, with its splits, names, grid and sizes."""
    digests = {
        split: [hashlib.sha256(run.contiguous().numpy()).hexdigest() for run in runs]
        for split, runs in frames.splits.items()
    }
    return hash_json(digests, frames.variables, asdict(frames.grid), asdict(frames.spec))
