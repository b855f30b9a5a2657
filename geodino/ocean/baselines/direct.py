"""Baseline networks with no equation built in: a U-Net and Geo-FNO."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.nn.fno import build_fno
from geodino.nn.layers import to_channels_last
from geodino.nn.spectral import apply_gaussian_blur
from geodino.ocean.model.latent_grid import compute_speed_per_slope
from geodino.ocean.model.state import (
    HORIZON_DAYS,
    LATENT_DAYS,
    InitialState,
    LatentForecast,
    accumulate_changes,
)

_INPUT_CHANNELS = 2 * LATENT_DAYS + 7
_TYPICAL_SPEED = 0.3
_TYPICAL_DAILY_CHANGE = 0.06  # m/s


class _DirectDynamics(nn.Module):
    """Maps the whole history to all ten leads at once."""

    horizon_days = HORIZON_DAYS

    def apply_network(self, inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, state: InitialState, days: int) -> LatentForecast:
        speed = compute_speed_per_slope(state.latitude)
        today = state.height[:, -1:]
        slopes = torch.cat(torch.gradient(today, dim=(2, 3)), dim=1) * speed / _TYPICAL_SPEED
        changes = torch.cat(
            [state.height.diff(dim=1) / _TYPICAL_DAILY_CHANGE, today / _TYPICAL_SPEED], 1
        )
        eddies = (changes - apply_gaussian_blur(changes, 5.0)) * speed / 2
        context = [
            state.map_coverage[:, -1:],
            state.point_coverage[:, :1],
            state.sea,
            state.tendency_mask,
        ]
        context += [
            state.normalise_latitude(),
            state.map_coverage.mean(1, keepdim=True),
            state.point_coverage[:, 1:],
        ]
        inputs = [
            slopes * state.sea,
            eddies * state.sea,
            *(c.expand(-1, -1, *today.shape[-2:]) for c in context),
        ]
        daily = self.apply_network(torch.cat(inputs, dim=1)) * _TYPICAL_DAILY_CHANGE / speed
        return LatentForecast(
            accumulate_changes(daily[:, :days] * state.compute_geostrophic_weight())
        )


@dataclass(frozen=True)
class UNetConfig:
    widths: tuple[int, ...] = (24, 48, 64, 96)


class UNet(_DirectDynamics):
    def __init__(self, config: UNetConfig) -> None:
        super().__init__()

        def build_block(inputs: int, outputs: int) -> nn.Module:
            first, second = (nn.Conv2d(n, outputs, 3, padding=1) for n in (inputs, outputs))
            return nn.Sequential(first, nn.GELU(), second, nn.GELU())

        self.down = nn.ModuleList(
            build_block(a, b) for a, b in pairwise([_INPUT_CHANNELS, *config.widths])
        )
        self.up = nn.ModuleList(build_block(a + b, b) for a, b in pairwise(config.widths[::-1]))
        self.project = nn.Conv2d(config.widths[0] + _INPUT_CHANNELS, HORIZON_DAYS, 3, padding=1)
        nn.init.zeros_(self.project.weight)
        self.to(memory_format=torch.channels_last)

    def apply_network(self, inputs: Tensor) -> Tensor:
        skips = [self.down[0](to_channels_last(inputs))]
        for block in self.down[1:]:
            skips.append(block(F.avg_pool2d(skips[-1], 2)))
        field = skips.pop()
        for block in self.up:
            field = F.interpolate(field, scale_factor=2, mode="bilinear")
            field = block(torch.cat([field, skips.pop()], dim=1))
        return self.project(torch.cat([field, inputs], dim=1))


@dataclass(frozen=True)
class GeoFNOConfig:
    modes: int = 16
    width: int = 32
    layers: int = 4


class GeoFNO(_DirectDynamics):
    """neuraloperator's FNO. Its modes belong to one domain size, so it runs on blended patches."""

    PATCH_CELLS = 64

    def __init__(self, config: GeoFNOConfig) -> None:
        super().__init__()
        modes = config.modes, config.modes
        self.fno = build_fno(_INPUT_CHANNELS, HORIZON_DAYS, modes, config.width, config.layers)

    def apply_network(self, inputs: Tensor) -> Tensor:
        size, stride = self.PATCH_CELLS, self.PATCH_CELLS // 2
        rows, columns = inputs.shape[-2:]
        if (rows, columns) == (size, size):
            return self.fno(inputs)
        margin = stride // 2
        padded = F.pad(
            inputs,
            (
                margin,
                margin + size + -columns % stride - stride,
                margin,
                margin + size + -rows % stride - stride,
            ),
        )
        patches = F.unfold(padded, size, stride=stride).mT.reshape(-1, _INPUT_CHANNELS, size, size)
        window = torch.hann_window(size, periodic=False, device=inputs.device) ** 2
        weighted = F.pad(self.fno(patches), (0, 0, 0, 0, 0, 1), value=1) * window[:, None] * window
        columns_of_patches = weighted.view(len(inputs), -1, weighted[0].numel()).mT
        folded = F.fold(columns_of_patches, padded.shape[-2:], size, stride=stride)
        folded = folded[..., margin : margin + rows, margin : margin + columns]
        return folded[:, :-1] / folded[:, -1:]
