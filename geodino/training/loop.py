"""The training loop of every model. It runs on one device, or under torchrun."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from geodino.errors import GeoDinoError
from geodino.runtime.atomic_write import write_atomically
from geodino.runtime.progress import track_progress
from geodino.training.distributed import average_tensors, get_rank
from geodino.training.optimiser import build_optimisers

log = logging.getLogger(__name__)

Objective = Callable[[nn.Module, float, np.random.Generator], Tensor]
"""Maps (network, fraction of training done, generator) to the loss of a random batch."""
Clock = Callable[[], float]

_WARM_UP_STEPS = 40
_DECAY_SLOPE = 1.5  # the learning rate falls linearly to 0 over the last two thirds
_MAX_GRADIENT_NORM = 1.0
_MAX_SKIPPED_STEPS = 20  # consecutive steps with a non-finite gradient
_CHECKPOINT_SECONDS = 30
_PROGRESS_TICKS = 1000


class DivergenceError(GeoDinoError):
    """Training produced unusable weights."""

    def __init__(self, symptom: str) -> None:
        super().__init__(
            f"Training diverged ({symptom}), so no weights were written; lower learning_rate."
        )


@dataclass(frozen=True)
class Schedule:
    """Training ends after `steps` or `minutes`, whichever comes first."""

    steps: float = math.inf
    minutes: float = math.inf
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    seed: int = 0

    def get_learning_rate(self, step: int, progress: float) -> float:
        """Return the rate at `step`, where `progress` is the fraction of training done."""
        warm_up, decay = (step + 1) / _WARM_UP_STEPS, _DECAY_SLOPE * (1 - progress)
        return self.learning_rate * min(warm_up, 1, decay)


def fit_network(
    network: nn.Module,
    objective: Objective,
    schedule: Schedule,
    checkpoint: Path,
    get_time: Clock = time.monotonic,
) -> int:
    """Train a network in place, and leave it in evaluation mode.

    A batch depends only on the seed, the step and the rank, so a resumed run of a given number of
    steps ends with the weights of an uninterrupted one.

    Args:
        network: The network, on its device.
        objective: Computes the loss of one batch.
        schedule: The duration, learning rate and seed.
        checkpoint: The file that is written periodically, and resumed from if it exists.
        get_time: The clock of `schedule.minutes`, in seconds.

    Returns:
        The number of steps, including those before a resumption.

    Raises:
        DivergenceError: If the gradient stays non-finite.
    """
    optimisers = build_optimisers(network, schedule.weight_decay)
    step, seconds = _load_checkpoint(network, optimisers, checkpoint)
    rank, device = get_rank(), next(network.parameters()).device
    start_time, saved_seconds, losses, skipped_steps = get_time() - seconds, seconds, [], 0
    network.train()

    def get_progress() -> float:
        return max(step / schedule.steps, seconds / 60 / schedule.minutes)

    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        for progress in _poll_progress(get_progress, is_visible=rank == 0):
            torch.manual_seed(hash((schedule.seed, step, rank)))
            loss = objective(network, progress, np.random.default_rng([schedule.seed, step, rank]))
            network.zero_grad()
            loss.backward()
            # The processes share one clock, so that all stop at the same step.
            clock = torch.tensor(get_time() - start_time, dtype=torch.float32, device=device)
            average_tensors([clock, *(p.grad for p in network.parameters() if p.grad is not None)])
            is_finite = nn.utils.clip_grad_norm_(
                network.parameters(), _MAX_GRADIENT_NORM
            ).isfinite()
            for optimiser in optimisers if is_finite else ():
                optimiser.param_groups[0]["lr"] = schedule.get_learning_rate(step, progress)
                optimiser.step()
            step, seconds = step + 1, float(clock)
            skipped_steps = 0 if is_finite else skipped_steps + 1
            if skipped_steps >= min(_MAX_SKIPPED_STEPS, schedule.steps):
                raise DivergenceError(f"{skipped_steps} non-finite gradients up to step {step}")
            losses.append(loss.item())
            if rank == 0 and (get_progress() >= 1 or seconds - saved_seconds > _CHECKPOINT_SECONDS):
                _save_checkpoint(network, optimisers, step, seconds, checkpoint)
                log.info("Step %d, %.0f %% done: loss %.4f", step, 100 * progress, np.mean(losses))
                saved_seconds, losses = seconds, []
    network.eval()
    return step


def _poll_progress(get_progress: Callable[[], float], is_visible: bool) -> Iterator[float]:
    """Yield the progress fraction until it reaches 1, and show it as a bar."""
    ticks = range(1, _PROGRESS_TICKS + 1)
    for tick in track_progress(ticks, "Training") if is_visible else ticks:
        while get_progress() < tick / _PROGRESS_TICKS:
            yield get_progress()


def _save_checkpoint(
    network: nn.Module, optimisers: Sequence[Optimizer], step: int, seconds: float, path: Path
) -> None:
    tensors = {"step": torch.tensor(step), "seconds": torch.tensor(seconds)}
    tensors |= {f"network/{name}": value for name, value in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
    with write_atomically(path) as staged:
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, staged)


def _load_checkpoint(
    network: nn.Module, optimisers: Sequence[Optimizer], path: Path
) -> tuple[int, float]:
    """Restore the state in `path`, if it exists. Returns the steps and the seconds elapsed."""
    if not path.exists():
        return 0, 0.0
    tensors = load_file(path)

    def select_tensors(prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

    network.load_state_dict(select_tensors("network/"))
    for number, optimiser in enumerate(optimisers):
        indices = {int(key.split("/")[0]) for key in select_tensors(f"{number}/")}
        state = {index: select_tensors(f"{number}/{index}/") for index in indices}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    log.info("Resuming from step %d", tensors["step"])
    return int(tensors["step"]), float(tensors["seconds"])
