"""The neural operators FNO, CNO and LSM."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.fields.baselines.vision import UNet
from geodino.fields.model.blocks import Conv, ResidualBlock, resize_spectrum
from geodino.fields.model.spec import FieldSpec
from geodino.nn.fno import build_fno
from geodino.nn.layers import zero_parameters

_BOUNDARY_CELLS = 2
_FNO_PADDING = [0.25, 1 / 15]  # fractions of the domain along y and x


class FNO(nn.Module):
    """Li et al. 2021, from neuraloperator. A non-periodic domain is padded."""

    def __init__(self, spec: FieldSpec, width: int = 20, modes: int = 32, layers: int = 4) -> None:
        super().__init__()
        rows, columns = spec.shape
        along_y = min(modes, rows)
        self.fno = build_fno(
            spec.in_channels,
            spec.out_channels,
            (along_y, min(modes**2 // along_y, columns)),
            width,
            layers,
            domain_padding=None if spec.periodic else _FNO_PADDING,
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return self.fno(inputs.contiguous())


class BandLimitedActivation(nn.Module):
    """Activates on a grid twice as fine, then filters down to `scale` times the input's grid."""

    def __init__(self, spec: FieldSpec, scale: float = 1.0) -> None:
        super().__init__()
        self.scale, self.margin = scale, 0 if spec.periodic else _BOUNDARY_CELLS

    def forward(self, field: Tensor) -> Tensor:
        if self.margin:
            field = F.pad(field, [self.margin] * 4, "replicate")
        field = _resample_field(F.leaky_relu(_resample_field(field, 2)), self.scale / 2)
        return F.pad(field, [-int(self.margin * self.scale)] * 4) if self.margin else field


def _resample_field(field: Tensor, scale: float) -> Tensor:
    if scale == 1:
        return field
    shape = int(field.shape[-2] * scale), int(field.shape[-1] * scale)
    spectrum = torch.fft.rfft2(field.contiguous(), norm="forward")
    return torch.fft.irfft2(resize_spectrum(spectrum, shape), shape, norm="forward")


class CNO(nn.Module):
    """Raonić et al. 2023: a U-shaped network in which no activation or resampling aliases."""

    def __init__(
        self, spec: FieldSpec, widths: Sequence[int] = (8, 24, 48, 64), neck: int = 2
    ) -> None:
        super().__init__()

        def build_block(in_channels: int, out_channels: int, scale: float) -> nn.Module:
            return nn.Sequential(
                Conv(spec, in_channels, out_channels), BandLimitedActivation(spec, scale)
            )

        def build_residual(width: int) -> nn.Module:
            return ResidualBlock(spec, width, BandLimitedActivation(spec))

        self.lift = Conv(spec, spec.in_channels, widths[0])
        self.down = nn.ModuleList(build_block(a, b, 0.5) for a, b in pairwise(widths))
        self.bridges = nn.ModuleList(build_residual(width) for width in widths[:-1])
        self.neck = nn.Sequential(*(build_residual(widths[-1]) for _ in range(neck)))
        self.up = nn.ModuleList(build_block(a, b, 2) for a, b in pairwise(widths[::-1]))
        self.merge = nn.ModuleList(Conv(spec, 2 * width, width) for width in widths[-2::-1])
        self.project = zero_parameters(Conv(spec, widths[0], spec.out_channels))

    def forward(self, inputs: Tensor) -> Tensor:
        field, skips = self.lift(inputs), []
        for bridge, down in zip(self.bridges, self.down, strict=True):
            skips.append(bridge(field))
            field = down(field)
        field = self.neck(field)
        for up, merge in zip(self.up, self.merge, strict=True):
            field = merge(torch.cat([up(field), skips.pop()], dim=1))
        return self.project(field)


class LatentSpectralBlock(nn.Module):
    """Projects each patch onto a few tokens, maps them by a sine series, and projects back."""

    def __init__(self, width: int, tokens: int = 4, waves: int = 6, side: int = 4) -> None:
        super().__init__()
        self.side = side
        self.latent = nn.Parameter(torch.randn(tokens, width) / math.sqrt(width))
        self.key_value, self.query = nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.series = nn.Parameter(torch.randn(width, 2 * waves) / width)

    def forward(self, field: Tensor) -> Tensor:
        side = math.gcd(self.side, *field.shape[-2:])
        # (batch, patch row, patch column, cell, width)
        cells = F.pixel_unshuffle(field, side).unflatten(1, (-1, side**2)).permute(0, 3, 4, 2, 1)
        key, value = self.key_value(cells).chunk(2, dim=-1)
        latent = self.latent + (key @ self.latent.T).softmax(dim=-2).mT @ value
        waves = self.series.shape[1] // 2
        angles = (
            latent[..., None] * torch.arange(1, waves + 1, device=field.device) * math.pi / waves
        )
        latent = latent + (torch.cat([angles.sin(), angles.cos()], dim=-1) * self.series).sum(-1)
        cells = (self.query(cells) @ latent.mT).softmax(dim=-1) @ latent
        return field + F.pixel_shuffle(cells.permute(0, 4, 3, 1, 2).flatten(1, 2), side)


class LSM(UNet):
    """Wu et al. 2023: a hierarchy of scales, each solved in a latent space by a spectral block."""

    def __init__(self, spec: FieldSpec, widths: Sequence[int] = (16, 32, 64, 96)) -> None:
        super().__init__(spec, widths, bridge=LatentSpectralBlock)
