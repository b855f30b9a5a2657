"""The steps of every training run: optimise with a keyed checkpoint, then accept or reject."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from torch import nn

from geodino.nn.weights import hash_weights
from geodino.runtime.hashing import hash_json
from geodino.training.loop import Clock, DivergenceError, Objective, Schedule, fit_network

_DIVERGENCE_FACTOR = 2.0  # of the greater of the initial score and that of persistence


@dataclass(frozen=True)
class TrainingResult:
    """Validation scores: mean squared errors, as fractions of that of persistence."""

    score: float
    initial_score: float | None  # None unless existing weights were fine-tuned
    output: Path | None  # None if fine-tuning did not improve the score


def train_network(
    network: nn.Module,
    objective: Objective,
    schedule: Schedule,
    work_directory: Path,
    key: Mapping[str, object],
    get_time: Clock = time.monotonic,
) -> int:
    """Train a network in place, resuming only a run with identical inputs.

    Args:
        network: The network, on the device that `join_process_group` returned.
        objective: Computes the loss of one batch.
        schedule: The duration, learning rate and seed.
        work_directory: Holds the checkpoint.
        key: JSON values for all that determines the result besides `schedule` and the initial
            weights: a hash of the data, the network's options, the objective's parameters.
        get_time: The clock of `schedule.minutes`, in seconds.

    Returns:
        The number of optimiser steps.
    """
    digest = hash_json({"weights": hash_weights(network), "schedule": asdict(schedule), **key})
    checkpoint = work_directory / f"checkpoint-{digest}.safetensors"
    return fit_network(network, objective, schedule, checkpoint, get_time)


def accept_weights(
    save: Callable[[Path], None],
    output: Path,
    score: float,
    initial_score: float = 1.0,
    *,
    is_fine_tuning: bool = False,
) -> TrainingResult:
    """Write trained weights, unless they diverged or fine-tuning did not improve them.

    Args:
        save: Writes the weights to a path.
        output: The weights file.
        score: Validation mean squared error, as a fraction of that of persistence.
        initial_score: The score before training. The default is that of persistence.
        is_fine_tuning: Whether the initial weights were trained, and `score` must beat theirs.

    Returns:
        The scores, and `output` if it was written.

    Raises:
        DivergenceError: If `score` is not finite, or is far worse than before training.
    """
    if not score < _DIVERGENCE_FACTOR * max(1.0, initial_score):
        raise DivergenceError(f"the validation error is {score:.3g} times that of persistence")
    is_accepted = not is_fine_tuning or score < initial_score
    if is_accepted:
        save(output)
    return TrainingResult(
        score, initial_score if is_fine_tuning else None, output if is_accepted else None
    )
