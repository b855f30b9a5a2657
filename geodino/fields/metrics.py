"""Rollouts of field models, and their scores by step."""

from collections.abc import Callable, Sequence
from itertools import batched

import torch
import xarray as xr
from torch import Tensor

from geodino.fields.frames import Frames
from geodino.fields.model.model import FieldModel

Predictor = Callable[[Tensor, int], Tensor]
"""Maps a history (batch, frame, channel, y, x) and a number of steps to that many frames."""

_BATCH_SIZE = 4
_MIN_STD = 1e-30


def predict_persistence(history: Tensor, steps: int) -> Tensor:
    return history[:, -1:].expand(-1, steps, -1, -1, -1)


def predict_time_mean(history: Tensor, steps: int) -> Tensor:
    return predict_persistence(history.mean(1, keepdim=True), steps)


def make_predictor(model: FieldModel, seed: int = 0) -> Predictor:
    """Wrap a model for inference on CPU tensors. `seed` fixes the noise of diffusion models."""

    @torch.no_grad()
    def predict_frames(history: Tensor, steps: int) -> Tensor:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return model(history.to(model.mean.device), steps).cpu()

    return predict_frames


def compute_errors(forecast: Tensor, truth: Tensor) -> xr.Dataset:
    """Score each frame.

    Args:
        forecast: (window, step, channel, y, x).
        truth: The same shape.

    Returns:
        `relative_l2`, `mse` and `correlation` on (window, step). A frame that is not finite has
        infinite errors and zero correlation.
    """
    forecast, truth = forecast.flatten(2).double(), truth.flatten(2).double()
    mse = (forecast - truth).square().mean(2).nan_to_num(torch.inf, torch.inf)
    left, right = (frames - frames.mean(2, keepdim=True) for frames in (forecast, truth))
    scores = {
        "relative_l2": (mse / truth.square().mean(2)).sqrt(),
        "mse": mse,
        "correlation": torch.cosine_similarity(left, right, dim=2, eps=_MIN_STD).nan_to_num(),
    }
    return xr.Dataset(
        {name: (("window", "step"), score.numpy()) for name, score in scores.items()},
        coords={"step": range(1, truth.shape[1] + 1)},
    )


def score_windows(
    predict: Predictor, frames: Frames, windows: Sequence[Tensor]
) -> tuple[xr.Dataset, Tensor]:
    """Forecast from the history of each window, and score the rest.

    Args:
        predict: The forecasting method.
        frames: The data. Of several channels, each is divided by its training standard deviation.
        windows: From `frames.get_windows`.

    Returns:
        The mean scores by step, and each forecast's last frame (window, channel, y, x).
    """
    history, scale = frames.spec.history, torch.tensor(1.0)
    if frames.spec.channels > 1:
        variances = [run.var(dim=(0, 2, 3)) for run in frames.splits["train"]]
        scale = torch.stack(variances).mean(0).sqrt().clamp(min=_MIN_STD)[:, None, None]
    scores, last_frames = [], []
    for batch in map(torch.stack, batched(windows, _BATCH_SIZE)):
        forecast = predict(batch[:, :history], batch.shape[1] - history)
        scores.append(compute_errors(forecast / scale, batch[:, history:] / scale))
        last_frames.append(forecast[:, -1].clone())
    return xr.concat(scores, "window").mean("window"), torch.cat(last_frames)
