"""The hidden field of `AdvectionDINO`, which weighs the terms of its equation cell by cell.

Products differ, and topography holds some currents in place, so no fixed equation suits them all.
The inputs are local: how recent changes correlate with one another, with the state, and with the
changes that advection predicted.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.nn.integral import Attention
from geodino.nn.layers import Pointwise, normalise_channels, to_channels_last, zero_parameters
from geodino.nn.spectral import apply_gaussian_blur
from geodino.ocean.model.latent_grid import compute_speed_per_slope
from geodino.ocean.model.state import LATENT_DAYS, NOISE_FLOOR_M_S, InitialState

_SATURATION_DAYS = 30  # errors grow as a random walk's do, until the eddies are forgotten
_COVERAGE_CHANNELS = 9  # channels
_UNCERTAINTY_WIDTH = 32
# The midpoint and half-range of each field of Coefficients but `source`. Weights depend on them.
_RANGES = ((0.15, 1), (0, 1), (0.2, 1), (0, 1.5), (0.01, 0.15), (0.03, 0.2))


class Coefficients(NamedTuple):
    """One day's coefficients, each (batch, n, y, x)."""

    advection: Tensor  # the gain of each Green's kernel
    steering_velocity: Tensor  # a flow beneath the surface, in cells a day
    memory_advection_gain: Tensor  # the fraction of the surface flow that moves the memory
    memory: Tensor
    damping: Tensor
    beta: Tensor
    source: Tensor


def _build_convolution(inputs: int, outputs: int, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)


def _upsample_field(field: Tensor) -> Tensor:
    return F.interpolate(field, scale_factor=2, mode="bilinear")


def _pack_cells(field: Tensor) -> Tensor:
    """Each 2 x 2 block as channels."""
    return to_channels_last(F.pixel_unshuffle(field, 2))


class CoefficientNetwork(nn.Module):
    def __init__(self, width: int, kernel_count: int, memory_count: int, attention: bool) -> None:
        super().__init__()
        features = memory_count + 3
        statistics = features * (features + 1) + 2 * LATENT_DAYS + 5
        self.sizes = [kernel_count, 2, 1, memory_count, 1, 1]
        self.statistics_encoder = nn.Sequential(
            Pointwise(statistics, 2 * width),
            nn.GELU(),
            _build_convolution(2 * width, 2 * width),
            nn.GELU(),
            Pointwise(2 * width, width),
        )
        self.history_encoder = nn.Sequential(
            _build_convolution(4 * (memory_count + 1), width),
            nn.GELU(),
            _build_convolution(width, width, 2),
        )
        self.coverage_encoder = Pointwise(_COVERAGE_CHANNELS, width)
        self.lift = Pointwise(4 * 4, width)
        self.lead_embedding = nn.Linear(3, width)
        self.attention = Attention(width, token_cells=4) if attention else None
        self.local_conv = _build_convolution(width, width)
        self.dilated_conv = zero_parameters(_build_convolution(width, width, dilation=2))
        self.forget_gate_logit = nn.Parameter(torch.zeros(width, 1, 1))
        self.project = zero_parameters(Pointwise(width, sum(self.sizes) + 4))
        self.uncertainty_context = Pointwise(width + _COVERAGE_CHANNELS + 2, _UNCERTAINTY_WIDTH)
        self.uncertainty_lead = nn.Linear(3, _UNCERTAINTY_WIDTH)
        self.uncertainty_state = Pointwise(width + 1, _UNCERTAINTY_WIDTH)
        self.uncertainty_head = Pointwise(_UNCERTAINTY_WIDTH, 2)
        self.to(memory_format=torch.channels_last)

    def initialise_state(
        self, state: InitialState, features: Tensor, flow: Tensor
    ) -> "RecurrentState":
        return RecurrentState(self, state, features, flow)


class RecurrentState:
    """The hidden field along one forecast, on a grid twice as coarse as the latent one."""

    def __init__(
        self, network: CoefficientNetwork, state: InitialState, features: Tensor, flow: Tensor
    ) -> None:
        self.network = network
        count = features.shape[1]
        blocks = F.pixel_unshuffle(features, 4).unflatten(1, (count, 16)).permute(0, 3, 4, 1, 2)
        products = (blocks @ blocks.mT / 16).permute(0, 3, 4, 1, 2)
        local_products, regional_products = (
            apply_gaussian_blur(products, 0.8),
            apply_gaussian_blur(products, 2.5),
        )
        surroundings = [
            F.avg_pool2d(
                torch.cat([state.map_coverage, state.point_coverage, state.sea], dim=1), 4
            ),
            state.tendency_mask,
            F.avg_pool2d(state.normalise_latitude(), (4, 1)),
            (F.avg_pool2d(state.latitude, (4, 1)).clamp(min=5) / 35).log(),
            torch.ones_like(state.tendency_mask[:, :1]),
        ]
        statistics = [
            _compute_correlations(local_products),
            _compute_correlations(regional_products),
        ]
        statistics += [item.expand(-1, -1, *local_products.shape[-2:]) for item in surroundings]

        energy = _upsample_field(
            ((local_products + regional_products) / 2).diagonal(dim1=1, dim2=2).permute(0, 3, 1, 2)
        )
        flow_energy = apply_gaussian_blur(F.avg_pool2d(flow.square().sum(1, keepdim=True), 2), 2.5)
        self.speed = (flow_energy + NOISE_FLOOR_M_S**2).sqrt().detach()
        self.tendency_scale = (
            (energy[:, 1:-2].mean(1, keepdim=True) + 0.003 * flow_energy + NOISE_FLOOR_M_S**2)
            .sqrt()
            .detach()
        )
        self.height_per_speed = 2 / F.avg_pool2d(compute_speed_per_slope(state.latitude), (2, 1))

        masks = [
            state.map_coverage[:, -1:],
            state.map_coverage[:, -3:].mean(1, True),
            state.point_coverage,
            state.sea,
        ]
        masks_pooled = F.avg_pool2d(torch.cat(masks, dim=1), 2)
        nearby = masks_pooled[:, :1] + masks_pooled[:, 1:2] + masks_pooled[:, 3:4]
        gaps = [(apply_gaussian_blur(nearby, sigma) + 0.003).log() / 3 for sigma in (1.0, 3.0)]
        coverage = torch.cat(
            [masks_pooled, *gaps, (self.speed / 0.2).log(), (self.tendency_scale / 0.03).log()], 1
        )
        history = [
            _pack_cells(features[:, :1]) / self.speed,
            _pack_cells(features[:, 1:-2]) / self.tendency_scale,
        ]
        self.context = (
            _upsample_field(network.statistics_encoder(torch.cat(statistics, dim=1)))
            + network.coverage_encoder(coverage)
            + network.history_encoder(torch.cat(history, dim=1))
        )
        unexplained, cells = F.avg_pool2d(state.map_detail, 2).split(1, dim=1)
        withheld = masks_pooled[:, 4:] - apply_gaussian_blur(masks_pooled[:, :1], 2.0)
        detail = [(unexplained / self.tendency_scale + 0.1).log(), withheld * (cells + 0.1).log()]
        self.uncertainty = network.uncertainty_context(
            torch.cat([self.context.detach(), coverage, *detail], dim=1)
        )
        self.hidden = self.context
        self.day = 0
        self.squared_change = torch.zeros_like(self.speed)
        if network.attention:
            self.penalty = network.attention.compute_distance_penalty(self.hidden)

    def _encode_lead(self) -> Tensor:
        days = torch.logspace(0, 2, 3, base=3, device=self.hidden.device)
        return torch.exp(-self.day / days)

    def step(self, flow: Tensor) -> Coefficients:
        """`flow` is (batch, 4, y, x) in m/s: the flow's slopes, the vorticity and its change."""
        network = self.network
        self.squared_change = F.avg_pool2d(flow[:, 3:].detach().square(), 2)
        lifted = (
            network.lift(_pack_cells(flow) / self.speed)
            + network.lead_embedding(self._encode_lead())[:, None, None]
        )
        lifted = lifted + self.hidden
        if network.attention:
            lifted = lifted + network.attention(lifted, self.penalty)
        # Without the normalisation, training pushes every channel into the GELU's flat side.
        activations = F.gelu(normalise_channels(network.local_conv(lifted)))
        update = F.hardtanh(self.context + network.dilated_conv(activations), -4, 4)
        self.hidden = torch.lerp(update, self.hidden, network.forget_gate_logit.sigmoid())
        self.day += 1

        gates, source = network.project(self.hidden).contiguous().split(sum(network.sizes), dim=1)
        gates = torch.tanh(gates / 2).split(network.sizes, dim=1)
        coarse = [offset + gain * gate for (offset, gain), gate in zip(_RANGES, gates, strict=True)]
        fine = _upsample_field(torch.cat(coarse, dim=1)).split(network.sizes, dim=1)
        return Coefficients._make([*fine, F.pixel_shuffle(source * (0.3 * self.tendency_scale), 2)])

    def predict_std(self) -> Tensor:
        """(batch, 2, y, x): the expected error of velocity and of height, at the present lead."""
        network = self.network
        squared_change = (
            apply_gaussian_blur(self.squared_change, 1.0) / self.tendency_scale**2 + 0.1
        ).log() / 2
        state = torch.cat(
            [self.hidden.detach().movedim(1, -1), squared_change.movedim(1, -1)], dim=-1
        )
        uncertainty = self.uncertainty + network.uncertainty_state(state.movedim(-1, 1))
        uncertainty = network.uncertainty_head(
            F.gelu(uncertainty + network.uncertainty_lead(self._encode_lead())[:, None, None])
        ).contiguous()
        growth = math.sqrt(0.3 - _SATURATION_DAYS * math.expm1(-self.day / _SATURATION_DAYS))
        ratio = uncertainty.clamp(-5, 4).exp() * (growth * self.tendency_scale)
        return _upsample_field(
            torch.cat([ratio[:, :1], ratio[:, 1:] * self.height_per_speed], dim=1)
        )


def _compute_correlations(products: Tensor) -> Tensor:
    """Log amplitudes and correlations, from mean products (batch, n, n, y, x)."""
    amplitude = (
        products.diagonal(dim1=1, dim2=2).permute(0, 3, 1, 2) + (NOISE_FLOOR_M_S / 4) ** 2
    ).sqrt()
    count = products.shape[1]
    first, second = torch.triu_indices(count, count, offset=1, device=products.device)
    correlation = products[:, first, second] / (amplitude[:, first] * amplitude[:, second])
    return torch.cat([(amplitude / 0.03).log() / 2, 2 * correlation], dim=1)
