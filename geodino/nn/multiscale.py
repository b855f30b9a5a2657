"""The multi-scale DINO, for any channels:  project ∘ differential ∘ integral ∘ lift  (equation 5).

The integral operator is self-attention on the coarsest level. The differential operator is a
product of two 3 x 3 stencils, as advection is of a velocity and a gradient, on every level.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.nn.integral import Attention
from geodino.nn.layers import Pointwise, normalise_channels, to_channels_last, zero_parameters


class StencilProduct(nn.Module):
    """The residual block x + W (a · silu(b)), where a and b are stencils of the normalised x."""

    def __init__(self, width: int, periodic: bool) -> None:
        super().__init__()
        self.stencils = nn.Conv2d(
            width, 2 * width, 3, padding=1, padding_mode="circular" if periodic else "zeros"
        )
        self.mix = zero_parameters(Pointwise(width, width))

    def forward(self, field: Tensor) -> Tensor:
        values, gates = self.stencils(normalise_channels(field)).chunk(2, dim=1)
        return field + self.mix(values * F.silu(gates))


class MultiScaleDINO(nn.Module):
    """Maps (batch, in_channels, y, x) to (batch, out_channels, y, x). Untrained, it gives zeros.

    Args:
        in_channels: The input's channel count.
        out_channels: The output's channel count.
        widths: The hidden channels of each level. Level i has one node for 2^(i + 1) cells.
        depth: The blocks on each level, both on the way down and on the way up.
        periodic: Whether stencils wrap around the edges. The grid's sizes should then be
            multiples of 2^len(widths); other sizes are padded.
        attention: Whether the integral operator is present.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int] = (40, 80, 112),
        depth: int = 1,
        periodic: bool = False,
        attention: bool = True,
    ) -> None:
        super().__init__()
        self.periodic, self.coarsest_cells = periodic, 2 ** len(widths)

        def build_levels() -> nn.ModuleList:
            return nn.ModuleList(
                nn.Sequential(*(StencilProduct(width, periodic) for _ in range(depth)))
                for width in widths
            )

        self.lift = nn.ModuleList(
            nn.Conv2d(fine, coarse, 2, stride=2)
            for fine, coarse in pairwise([in_channels, *widths])
        )
        self.down, self.up = build_levels(), build_levels()
        self.attention = Attention(widths[-1], token_cells=1) if attention else None
        self.project = nn.ModuleList(
            Pointwise(coarse, 4 * fine) for fine, coarse in pairwise([out_channels, *widths])
        )
        zero_parameters(self.project[0])

    def forward(self, field: Tensor) -> Tensor:
        row_count, column_count = field.shape[-2:]
        padding = 0, -column_count % self.coarsest_cells, 0, -row_count % self.coarsest_cells
        if any(padding):
            field = F.pad(field, padding, "circular" if self.periodic else "replicate")
        levels = []
        for lift, blocks in zip(self.lift, self.down, strict=True):
            levels.append(field := blocks(lift(to_channels_last(field))))
        if self.attention:
            field = self.attention(field, self.attention.compute_distance_penalty(field))
        else:
            field = torch.zeros_like(field)
        for skip, blocks, project in reversed(
            list(zip(levels, self.up, self.project, strict=True))
        ):
            field = _unpack_cells(project(blocks(skip + field)))
        return field[..., :row_count, :column_count]


def _unpack_cells(field: Tensor) -> Tensor:
    """Turn groups of channels into 2 x 2 cells, keeping the channels-last memory order."""
    cells = field.movedim(1, -1).unflatten(-1, (2, 2, -1)).transpose(2, 3)
    return cells.flatten(3, 4).flatten(1, 2).movedim(-1, 1)
