"""Fitting the encoder's priors, by how well each analysis predicts observations that it lacks."""

from collections.abc import Sequence

import numpy as np
import torch
import xarray as xr

from geodino.ocean.model.analysis import ObservationBatch
from geodino.ocean.model.encoder import Encoder, subtract_height
from geodino.ocean.model.model_input import ModelInput
from geodino.ocean.training.sources import ExampleSource
from geodino.runtime.progress import track_progress

_LEARNING_RATE = 0.12
_SCORED_DAYS = 2


def fit_priors(encoder: Encoder, sources: Sequence[ExampleSource], steps: int, seed: int) -> None:
    """Train `encoder` in place. Each step takes one window of every source."""
    optimiser, rng = torch.optim.Adam(encoder.parameters()), np.random.default_rng(seed)
    for step in track_progress(range(steps), "Fitting the encoder"):
        optimiser.zero_grad()
        for source in sources:
            past, future = source.draw_pair(rng)
            model_input = ModelInput(past, 1 if past.latitude.values.mean() >= 0 else -1)
            if model_input.is_observed and (holdout := _extract_holdout(model_input, future)):
                encoding = encoder(model_input)
                holdout = subtract_height(holdout, encoding.mean_height)
                (source.weight * encoding.analysis.compute_holdout_loss(holdout)).backward()
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / steps)
        optimiser.step()


def _extract_holdout(model_input: ModelInput, future: xr.Dataset) -> list[ObservationBatch]:
    """Return the start day's cells that were thinned out, or else the next days' points."""
    if model_input.has_maps and not model_input.lag_days:
        holdout = torch.full_like(model_input.maps, torch.nan)
        truth = model_input.stack_maps(future)[0, model_input.channels]
        holdout[-1] = truth.where(model_input.maps[-1].isnan(), torch.nan)
        return model_input.extract_cells(holdout)
    if "obs" not in future.dims:
        return []
    is_soon = model_input.convert_to_days(future.obs_time.values) < 1 + _SCORED_DAYS
    return model_input.extract_points(future.isel(obs=is_soon.numpy()))
