"""The bundled dynamics: one multi-scale DINO, from the history to ten daily changes at once.

Inputs and outputs are divided by local RMS amplitudes, so that one network serves the Kuroshio
and the Mediterranean, and smooth and noisy products.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.nn.multiscale import MultiScaleDINO
from geodino.nn.spectral import apply_gaussian_blur, make_indices
from geodino.ocean.model.latent_grid import compute_speed_per_slope
from geodino.ocean.model.state import HORIZON_DAYS, NOISE_FLOOR_M_S, InitialState, LatentForecast

_FEATURE_COUNT = 32
_KNOT_LEADS = (0, 1, 4, 10)  # the trend's gain and log std are interpolated between these
_RECENT_DAYS = 3
_LOCAL_CELLS = 5.0  # the Gaussian radius of local amplitudes, and of the high-pass filter
_TYPICAL_SPEED_M_S = 0.15
_TYPICAL_DAILY_FRACTION = 0.1  # of the speed: the daily change where there is no history
_LOG_STD_LIMITS = (-5.0, 4.0)


@dataclass(frozen=True)
class MultiScaleConfig:
    """The arguments of `MultiScaleDINO`."""

    widths: tuple[int, ...] = (40, 80, 112)
    depth: int = 1
    attention: bool = True


class _Features(NamedTuple):
    inputs: Tensor  # (batch, _FEATURE_COUNT, y, x), dimensionless
    daily_speed: Tensor  # (batch, 1, y, x): the scale of a day's change of velocity, in m/s


class MultiScaleDynamics(nn.Module):
    horizon_days = HORIZON_DAYS

    def __init__(self, config: MultiScaleConfig) -> None:
        super().__init__()
        self.output_sizes = [HORIZON_DAYS + 1, len(_KNOT_LEADS), 2 * len(_KNOT_LEADS)]
        self.network = MultiScaleDINO(
            _FEATURE_COUNT,
            sum(self.output_sizes),
            config.widths,
            config.depth,
            attention=config.attention,
        )
        knots = torch.tensor(_KNOT_LEADS).sqrt()
        lead = torch.arange(HORIZON_DAYS + 1).sqrt()[:, None]
        rising = ((lead - knots[:-1]) / knots.diff()).clamp(0, 1)
        weights = F.pad(rising, (1, 0), value=1) - F.pad(rising, (0, 1))
        self.interpolation: Tensor
        self.register_buffer("interpolation", weights, persistent=False)

    def forward(self, state: InitialState, days: int) -> LatentForecast:
        """Forecast up to `horizon_days`; outside training, averaged with the mirror image's."""
        change, std = self._predict_change(state, days)
        if self.training:
            return LatentForecast(change, std)
        mirrored_change, mirrored_std = self._predict_change(state.mirror_latitude(), days)
        return LatentForecast(
            (change - mirrored_change.flip(-2)) / 2, (std + mirrored_std.flip(-2)) / 2
        )

    def _predict_change(self, state: InitialState, days: int) -> tuple[Tensor, Tensor]:
        inputs, daily_speed = _compute_features(state)
        steps, gains, log_std = self.network(inputs).contiguous().split(self.output_sizes, dim=1)
        daily_height = daily_speed / compute_speed_per_slope(state.latitude)
        interpolation = self.interpolation[: days + 1]
        # The latest change bypasses the network, whose width could not carry it precisely.
        trend = state.height[:, -2:].diff(dim=1)
        gains = torch.einsum("lk,bkyx->blyx", interpolation, gains)
        daily = steps[:, : days + 1] * daily_height + gains * trend
        change = daily.cumsum(dim=1) * state.compute_geostrophic_weight()

        log_std = log_std.clamp(*_LOG_STD_LIMITS).unflatten(1, (-1, 2))
        random_walk = (make_indices(days + 1, change) + 1).sqrt()[:, None, None, None]
        scale = torch.cat([daily_speed, 2 * daily_height], dim=1)[:, None] * random_walk / 2
        return change, torch.einsum("lk,bkqyx->blqyx", interpolation, log_std).exp() * scale


@torch.no_grad()
def _compute_features(state: InitialState) -> _Features:
    speed_per_slope = compute_speed_per_slope(state.latitude)
    sea = state.sea * state.compute_edge_taper()
    sea_fraction = apply_gaussian_blur(sea, _LOCAL_CELLS) + 1e-3

    def average_locally(field: Tensor) -> Tensor:
        return apply_gaussian_blur(field * sea, _LOCAL_CELLS) / sea_fraction

    def differentiate(field: Tensor) -> tuple[Tensor, ...]:
        return torch.gradient(field, dim=(2, 3))

    def compute_local_rms(field: Tensor, floor: Tensor | float) -> Tensor:
        along_y, along_x = differentiate(field)
        energy = (along_y**2 + along_x**2).mean(dim=1, keepdim=True) * speed_per_slope**2
        return (average_locally(energy) + floor**2).sqrt()

    height = state.height[:, -1:]
    changes = state.height.diff(dim=1)
    both_known = state.tendency_mask[:, :-1] * state.tendency_mask[:, 1:]
    accelerations = (changes.diff(dim=1) * both_known)[:, -_RECENT_DAYS:]
    speed = compute_local_rms(height, 2 * NOISE_FLOOR_M_S)
    change_speed = compute_local_rms(changes[:, -_RECENT_DAYS:], speed / 30)
    acceleration_speed = compute_local_rms(accelerations, change_speed / 10)

    series = torch.cat([height / 2, changes / 2, accelerations], dim=1)
    eddies = (series - average_locally(series)) * speed_per_slope
    eddy_height, eddy_changes, eddy_accelerations = eddies.split([1, changes.shape[1], 3], dim=1)
    slope_y, slope_x = (slope * speed_per_slope / speed for slope in differentiate(height))
    vorticity = torch.gradient(slope_y, dim=2)[0] + torch.gradient(slope_x, dim=3)[0]
    vorticity_y, vorticity_x = differentiate(vorticity)
    residual_speed, cells_per_node = state.map_detail.split(1, dim=1)
    flags, climatology = state.product.split(2, dim=1)
    flow = [
        slope_y,
        slope_x,
        2 * vorticity,
        4 * (slope_y * vorticity_x - slope_x * vorticity_y),
        eddy_height / speed,
        eddy_changes / change_speed,
        eddy_accelerations / acceleration_speed,
    ]
    context = [
        (speed / _TYPICAL_SPEED_M_S).log(),
        (change_speed / speed / _TYPICAL_DAILY_FRACTION).log(),
        (2 * acceleration_speed / change_speed).log(),
        (residual_speed / speed + 0.01).log() / 2 + 1,
        (cells_per_node + 0.5).log(),
        state.map_coverage[:, -1:],
        state.map_coverage[:, -_RECENT_DAYS:-1].mean(dim=1, keepdim=True),
        state.map_coverage.mean(dim=1, keepdim=True),
        (apply_gaussian_blur(state.map_coverage[:, -1:], 2.0) + 0.01).log() / 2,
        2 * state.point_coverage,
        flags,
        (climatology / speed + 1).log(),
        state.sea,
        state.normalise_latitude().expand_as(height),
        state.tendency_mask.mean(dim=1, keepdim=True).expand_as(height),
    ]
    inputs = torch.cat([torch.cat(flow, dim=1).clamp(-8, 8) * state.sea, *context], dim=1)
    expected_speed = _TYPICAL_DAILY_FRACTION * torch.hypot(speed, climatology)
    return _Features(inputs, torch.hypot(change_speed, expected_speed))
