"""The global integral operators: Green's kernels and self-attention."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.nn.layers import zero_parameters
from geodino.nn.spectral import compute_wavenumbers, make_indices

_KNOT_COUNT = 12
_BLOCK_TOKENS = 8  # along each side, as in a training crop
_RADIUS_TOKENS = 3  # about the margin that is forecast around a region
_KNOT_SUPPORT = 6  # knots, beyond which a weight is negligible
_HEAD_LENGTH_SCALES = (0.7, 1.8)  # in tokens, of the first and the last head
_MIN_LOGIT = -40


class RadialKernels(nn.Module):
    """Isotropic convolutions (equation 4), as FFT multipliers.

    Each is (k² + 1/R²)^-power · exp(-(kσ)²/2) times a learned smooth function of the wavenumber k.
    With power 1 it is the Green's function of the Helmholtz operator with deformation radius R.

    Args:
        radius_cells: The initial R of each kernel.
        power: The exponent, which may be learned.
        blur_cells: σ.
        freedom: The scale of the learned function's logarithm.
    """

    def __init__(
        self,
        radius_cells: list[float],
        power: float | nn.Parameter,
        blur_cells: float = 0.0,
        freedom: float = 3.0,
    ) -> None:
        super().__init__()
        self.power, self.blur_cells, self.freedom = power, blur_cells, freedom
        self.log_radius = nn.Parameter(torch.tensor(radius_cells).log())
        self.log_gain = nn.Parameter(torch.zeros(len(radius_cells), _KNOT_COUNT))

    def forward(self, shape: tuple[int, int], spacing: float = 1.0) -> Tensor:
        """Return the multipliers (kernel, ky, kx), on a grid of points `spacing` cells apart."""
        k = torch.hypot(*compute_wavenumbers(shape, self.log_gain.device)) / spacing
        knot = (k / math.pi).sqrt().clamp(max=1) * (_KNOT_COUNT - 1)
        distance = (knot - make_indices(_KNOT_COUNT, k)[:, None, None]).clamp(
            -_KNOT_SUPPORT, _KNOT_SUPPORT
        )
        gain = torch.tensordot(self.log_gain * self.freedom, distance.square().neg().softmax(0), 1)
        gain = gain - (k * self.blur_cells) ** 2 / 2
        screening = torch.exp(-2 * self.log_radius)[:, None, None]
        return gain.exp() * (k**2 + screening) ** -self.power


def apply_attention(
    queries: Tensor, context: Tensor, heads: int, penalty: Tensor | None = None
) -> Tensor:
    """Apply multi-head attention (equation 6).

    Args:
        queries: (batch, token, width).
        context: The keys, then the values: (batch, context token, 2 width).
        heads: The number of heads, which divides the width.
        penalty: Added to the logits (batch, head, token, context token).

    Returns:
        (batch, token, width).
    """
    query = queries.unflatten(-1, (heads, -1)).transpose(1, 2)
    key, value = context.unflatten(-1, (2, heads, -1)).permute(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(query, key, value, attn_mask=penalty)
    return attended.transpose(1, 2).flatten(2)


class Attention(nn.Module):
    """Self-attention (equation 6) among coarse tokens, with a penalty on their distance.

    The penalty replaces a positional encoding, so the result is independent of the domain's size.
    It masks distant tokens, so each block attends only to its halo, and the cost is linear in
    the area.
    """

    def __init__(self, width: int, token_cells: int, heads: int = 4) -> None:
        super().__init__()
        self.width, self.token_cells, self.heads = width, token_cells, heads
        self.norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.mix = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), zero_parameters(nn.Linear(2 * width, width))
        )

    def compute_distance_penalty(self, field: Tensor) -> Tensor:
        """Return the logits (batch × block, head, query, key) for any field of this shape."""
        axes = (make_indices(size // self.token_cells, field) for size in field.shape[-2:])
        positions = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)[None]
        query_positions, key_positions = (
            _split_blocks(positions),
            _split_blocks(positions, _RADIUS_TOKENS, fill_value=math.inf),
        )
        y, x = (
            query_positions[:, :, None, axis] - key_positions[:, None, :, axis] for axis in range(2)
        )
        squares = (y * y + x * x).where(y.abs().maximum(x.abs()) <= _RADIUS_TOKENS, math.inf)
        length_scales = torch.linspace(*_HEAD_LENGTH_SCALES, self.heads, device=field.device)[
            :, None, None
        ]
        return (
            (squares[:, None] * (-0.5 / length_scales**2))
            .clamp_(min=_MIN_LOGIT)
            .repeat(len(field), 1, 1, 1)
        )

    def forward(self, field: Tensor, penalty: Tensor) -> Tensor:
        """Map (batch, width, y, x) to the same shape."""
        coarse = F.avg_pool2d(field, self.token_cells).movedim(1, -1)
        batch, rows, columns, _ = coarse.shape
        queries, context = self.query_key_value(self.norm(coarse)).tensor_split([self.width], -1)
        mixed = self.mix(
            apply_attention(
                _split_blocks(queries), _split_blocks(context, _RADIUS_TOKENS), self.heads, penalty
            )
        )
        mixed = mixed.view(
            batch, math.ceil(rows / _BLOCK_TOKENS), -1, _BLOCK_TOKENS, _BLOCK_TOKENS, self.width
        )
        mixed = mixed.transpose(2, 3).flatten(3, 4).flatten(1, 2)[:, :rows, :columns]
        return F.interpolate(mixed.movedim(-1, 1), scale_factor=self.token_cells, mode="bilinear")


def _split_blocks(tokens: Tensor, halo: int = 0, fill_value: float = 0.0) -> Tensor:
    """Rearrange (batch, y, x, n) as (batch × block, token, n), each block with its halo."""
    rows, columns = tokens.shape[1:3]
    y, x = (halo * (size > _BLOCK_TOKENS) for size in (rows, columns))
    margins = (0, 0, x, x + -columns % _BLOCK_TOKENS, y, y + -rows % _BLOCK_TOKENS)
    padded = F.pad(tokens, margins, value=fill_value)
    windows = padded.unfold(1, _BLOCK_TOKENS + 2 * y, _BLOCK_TOKENS).unfold(
        2, _BLOCK_TOKENS + 2 * x, _BLOCK_TOKENS
    )
    return windows.movedim(3, -1).flatten(3, 4).flatten(0, 2)
