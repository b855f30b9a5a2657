"""The layers that DINO and the baselines share. Fields are (batch, channel, y, x)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.fields.model.spec import FieldSpec
from geodino.nn.integral import apply_attention
from geodino.nn.layers import zero_parameters

_RMS_EPSILON = 1e-3
_HEAD_WIDTH = 32
_POSITION_INIT_AMPLITUDE = 0.2


def pad_field(field: Tensor, margin: int, periodic: bool) -> Tensor:
    """Pad y and x by `margin` cells: circularly if `periodic`, and otherwise with zeros."""
    if not periodic:
        return F.pad(field, [margin] * 4)
    # Unlike F.pad's circular mode, this has a cheap gradient.
    field = torch.cat([field[..., -margin:], field, field[..., :margin]], dim=-1)
    return torch.cat([field[..., -margin:, :], field, field[..., :margin, :]], dim=-2)


class Conv(nn.Conv2d):
    """A convolution with the boundary condition of `spec`, which divides the grid by `stride`."""

    def __init__(
        self,
        spec: FieldSpec,
        in_channels: int,
        out_channels: int,
        size: int = 3,
        *,
        stride: int = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        self.wrap = size // 2 * spec.periodic
        super().__init__(
            in_channels, out_channels, size, stride, size // 2 - self.wrap, groups=groups, bias=bias
        )

    def forward(self, field: Tensor) -> Tensor:
        return super().forward(pad_field(field, self.wrap, True) if self.wrap else field)


def build_conv_block(
    spec: FieldSpec,
    in_channels: int,
    out_channels: int,
    size: int = 3,
    *,
    stride: int = 1,
    groups: int = 1,
) -> nn.Module:
    """Build a `Conv` followed by group normalisation and GELU."""
    convolution = Conv(spec, in_channels, out_channels, size, stride=stride, groups=groups)
    return nn.Sequential(convolution, nn.GroupNorm(2, out_channels), nn.GELU())


class ResidualBlock(nn.Module):
    """x + conv(activation(conv(x))), which starts as the identity."""

    def __init__(self, spec: FieldSpec, width: int, activation: nn.Module | None = None) -> None:
        super().__init__()
        first, second = Conv(spec, width, width), zero_parameters(Conv(spec, width, width))
        self.branch = nn.Sequential(first, activation or nn.GELU(), second)

    def forward(self, field: Tensor) -> Tensor:
        return field + self.branch(field)


class GatedBlock(nn.Module):
    """A residual product of two convolutions, as advection is of a velocity and a gradient."""

    def __init__(self, spec: FieldSpec, width: int) -> None:
        super().__init__()
        self.factors = Conv(spec, width, 2 * width)
        self.mix = zero_parameters(nn.Conv2d(width, width, 1))

    def forward(self, field: Tensor) -> Tensor:
        scaled = field * (field.square().mean(1, keepdim=True) + _RMS_EPSILON).rsqrt()
        gate, value = self.factors(scaled).chunk(2, dim=1)
        return field + self.mix(F.silu(gate) * value)


def build_upsampler(in_channels: int, out_channels: int, factor: int = 2) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels * factor**2, 1), nn.PixelShuffle(factor)
    )


def build_mlp(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


class TransformerLayer(nn.Module):
    """Global self-attention and an MLP, on (batch, token, width)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = max(width // _HEAD_WIDTH, 1)
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.query_key_value, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = build_mlp(width)

    def apply_attention(self, tokens: Tensor) -> Tensor:
        queries, context = self.query_key_value(tokens).tensor_split([tokens.shape[-1]], -1)
        return self.mix(apply_attention(queries, context, self.heads))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.apply_attention(self.norm(tokens))
        return tokens + self.mlp(self.norm(tokens))


class PatchEmbedding(nn.Module):
    """Maps a field to tokens (batch, token, width) with a positional encoding, and back."""

    def __init__(
        self, spec: FieldSpec, in_channels: int, width: int, out_channels: int, tokens: int
    ) -> None:
        super().__init__()
        self.side = side = spec.get_patch_size(tokens)
        self.embed = nn.Conv2d(in_channels, width, side, stride=side)
        rows, columns = (size // side for size in spec.shape)
        self.position = nn.Parameter(
            _POSITION_INIT_AMPLITUDE * _sample_plane_waves(rows, columns, width)[None]
        )
        self.restore = zero_parameters(nn.Linear(width, out_channels * side**2))

    def embed_patches(self, field: Tensor) -> Tensor:
        tokens = self.embed(field)
        return (tokens + resize_field(self.position, tokens)).flatten(2).mT

    def restore_field(self, tokens: Tensor, reference: Tensor) -> Tensor:
        patches = self.restore(tokens).mT.unflatten(2, (reference.shape[-2] // self.side, -1))
        return F.pixel_shuffle(patches, self.side)


def _sample_plane_waves(rows: int, columns: int, count: int) -> Tensor:
    """Return (count, y, x) random plane waves, so that nearby tokens start with similar codes."""
    y, x = torch.arange(rows)[:, None] / rows, torch.arange(columns) / columns
    along_y, along_x = ((torch.randn(count, 1, 1) * n / 8).round() for n in (rows, columns))
    return torch.cos(2 * torch.pi * (along_y * y + along_x * x + torch.rand(count, 1, 1)))


def resize_field(field: Tensor, reference: Tensor) -> Tensor:
    same = field.shape[-2:] == reference.shape[-2:]
    return field if same else F.interpolate(field, reference.shape[-2:], mode="bilinear")


def resize_spectrum(spectrum: Tensor, shape: tuple[int, int]) -> Tensor:
    """Truncate or zero-pad a half spectrum, dropping the Nyquist modes of both grids.

    Args:
        spectrum: The real FFT of a field, (..., ky, kx), with `norm="forward"`.
        shape: The target grid's cells along y and x.

    Returns:
        Complex (..., shape[0], shape[1] // 2 + 1).
    """
    rows, columns = (
        min(spectrum.shape[-2], shape[0]) // 2,
        min(spectrum.shape[-1] - 1, shape[1] // 2),
    )
    gap = spectrum.new_zeros(*spectrum.shape[:-2], shape[0] - 2 * rows + 1, columns)
    parts = [
        spectrum[..., :rows, :columns],
        gap,
        spectrum[..., spectrum.shape[-2] + 1 - rows :, :columns],
    ]
    return F.pad(torch.cat(parts, dim=-2), (0, shape[1] // 2 + 1 - columns))


def symmetrise_spectrum(spectrum: Tensor, column_count: int) -> Tensor:
    """Project a half spectrum onto those of real fields, for which alone cuFFT defines `irfft2`.

    Args:
        spectrum: Complex, (..., ky, kx).
        column_count: The cells of the field along x.

    Returns:
        The spectrum, with Hermitian symmetry along ky at zero and Nyquist kx.
    """
    is_self_conjugate = (
        2 * torch.arange(spectrum.shape[-1], device=spectrum.device) % column_count == 0
    )
    mirrored = spectrum.flip(-2).roll(1, -2).conj()
    return torch.where(is_self_conjugate, (spectrum + mirrored) / 2, spectrum)
