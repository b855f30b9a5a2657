"""What training minimises: the squared error of every lead, relative to an unchanged state's."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from geodino.ocean.model.latent_grid import build_spline_matrix, evaluate_spline
from geodino.ocean.model.state import HORIZON_DAYS, LatentForecast
from geodino.ocean.training.examples import Example

ONE_SIGMA = 0.683  # the fraction of errors that the predicted std should exceed
_HEIGHT_WEIGHT = 0.3  # beside each velocity component; heights alone have full weight
_LEAD_ZERO_WEIGHT = 0.5
_STD_WEIGHT = 0.25
_MIN_MSE = 1e-5  # in m²/s² or m²: smaller errors are noise


def evaluate_at_cells(height: Tensor, example: Example) -> Tensor:
    """Evaluate latent heights (batch, lead, y, x) as `example.target` is laid out."""
    latitude = example.state.latitude[:, 0]
    latitude = (build_spline_matrix(example.rows, latitude.shape[1]) @ latitude).mT
    return evaluate_spline(height, example.rows[:, None], example.columns[:, None], latitude)


def compute_loss(forecast: LatentForecast, example: Example, energy_weight: float) -> Tensor:
    """Return the relative squared error, plus terms for lost energy and for the predicted std."""
    is_scored, target = example.target.isfinite().float(), example.target.nan_to_num()
    error = (evaluate_at_cells(forecast.change, example) - target) * is_scored
    count = is_scored.sum(dim=(3, 4))

    def compute_mean_square(field: Tensor) -> Tensor:
        return (field * field).sum(dim=(3, 4)) / count.clamp(min=1)

    # Each lead is scaled partly by the error of all leads, which steadies small or sparse ones.
    scale = compute_mean_square(target)
    overall = (scale * count).sum(dim=1, keepdim=True) / count.sum(dim=1, keepdim=True).clamp(min=1)
    scale = 0.8 * scale + 0.2 * overall + _MIN_MSE
    scale[..., :2] = scale[..., :2].mean(dim=-1, keepdim=True)
    weight = count / count.amax(dim=(1, 2), keepdim=True).clamp(min=1)
    weight[..., 2] *= torch.where(count[..., 0] > 0, _HEIGHT_WEIGHT, 1)
    weight[:, 0] *= _LEAD_ZERO_WEIGHT
    weight = weight / weight.sum(dim=(1, 2), keepdim=True).clamp(min=1e-6) / len(weight)
    loss = (weight * compute_mean_square(error) / scale).sum()

    # Squared error alone rewards fading the currents away, so lost energy costs too. It counts
    # only after maps: points leave much of the energy unknown from the start.
    truth = (evaluate_at_cells(example.state.height[:, -1:], example) + target) * is_scored
    energy, true_energy = (
        compute_mean_square(flow)[..., :2].sum(-1) + _MIN_MSE for flow in (truth + error, truth)
    )
    shortfall = (1 - energy / true_energy).clamp(min=0)
    has_maps = example.state.map_coverage.flatten(1).any(dim=1, keepdim=True)
    loss = loss + energy_weight * (weight[..., :2].sum(-1) * has_maps * shortfall.square()).sum()

    if forecast.predicted_std is not None:
        along_y, along_x = (
            build_spline_matrix(position, size)[:, None, None]
            for position, size in zip(example[1:3], forecast.change.shape[2:], strict=True)
        )
        log_std = (along_y @ forecast.predicted_std.log() @ along_x.mT)[:, :, [0, 0, 1]]
        excess = (error.detach().abs() + _MIN_MSE).log() - log_std
        pinball = excess * ((ONE_SIGMA - (excess < 0).float()) * is_scored)
        # Each crop counts alike, or the few points of tracks would count for nothing.
        pinball = pinball.flatten(1).sum(1) / count.flatten(1).sum(1).clamp(min=1)
        loss = loss + _STD_WEIGHT * pinball.mean()
    return loss


@torch.no_grad()
def validate_dynamics(dynamics: nn.Module, examples: Iterable[Example]) -> Tensor:
    """Return the pooled MSE over persistence's at leads 1, 2, ...; NaN where there is no truth."""
    totals = torch.zeros(2, HORIZON_DAYS + 1, 3)
    for example in examples:
        example = example.to(next(dynamics.parameters()).device)
        change = dynamics.eval()(example.state, HORIZON_DAYS).change
        error = (evaluate_at_cells(change, example) - example.target)[0]
        totals[0] += error.square().nansum(dim=(2, 3)).cpu()
        totals[1] += (example.persistence_mse[0].nan_to_num() * error.isfinite().sum((2, 3))).cpu()
    model, persistence = totals[:, 1:, :2].sum(-1) if totals[1, :, :2].any() else totals[:, 1:, 2]
    return model / persistence
