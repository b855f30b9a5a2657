"""DINO as published: u + (project ∘ differential ∘ integral ∘ lift)(u)   (equation 5)."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.fields.model.blocks import (
    Conv,
    PatchEmbedding,
    TransformerLayer,
    pad_field,
    resize_field,
)
from geodino.fields.model.spec import FieldSpec
from geodino.nn.fno import build_fno
from geodino.nn.layers import zero_parameters
from geodino.nn.stencils import Stencils

_DERIVATIVES = [(0, 0), (0, 1), (1, 0), (0, 2), (1, 1), (2, 0)]
_FNO_MODES = (16, 16)


class DerivativeConv(nn.Module):
    """A convolution whose kernels are linear combinations of constrained stencils (equation 8).

    On a finer grid it is therefore the same differential operator, to second order.
    """

    def __init__(self, spec: FieldSpec, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.spec, self.stencils = spec, Stencils(_DERIVATIVES, size=3)
        self.mix = nn.Linear(in_channels * len(_DERIVATIVES), out_channels)

    def forward(self, field: Tensor) -> Tensor:
        spacing = self.spec.shape[1] / field.shape[-1]
        scale = field.new_tensor([spacing**-order for order in self.stencils.orders])
        mix = self.mix.weight.unflatten(1, (-1, len(_DERIVATIVES))) * scale
        kernels = torch.tensordot(mix, self.stencils.compute_kernels(), dims=1)
        return F.conv2d(pad_field(field, 1, self.spec.periodic), kernels, self.mix.bias)


class GlobalCorrector(nn.Module):
    """Self-attention among patches (equation 6). A patch has the same extent on every grid."""

    def __init__(
        self, spec: FieldSpec, width: int, token_width: int, layers: int, tokens: int
    ) -> None:
        super().__init__()
        self.shape = spec.shape
        self.patches = PatchEmbedding(spec, width, token_width, width, tokens)
        self.layers = nn.Sequential(*(TransformerLayer(token_width) for _ in range(layers)))

    def forward(self, field: Tensor) -> Tensor:
        coarse = (
            field if field.shape[-2:] == self.shape else F.adaptive_avg_pool2d(field, self.shape)
        )
        return resize_field(
            self.patches.restore_field(self.layers(self.patches.embed_patches(coarse)), coarse),
            field,
        )


class PaperDINO(nn.Module):
    """The increment of equation 5. The options after `tokens` give the paper's tables 2 and 3."""

    def __init__(
        self,
        spec: FieldSpec,
        width: int = 16,
        token_width: int = 64,
        tokens: int = 256,
        integral_layers: int = 8,
        differential_layers: int = 4,
        integral: Literal["attention", "fno"] = "attention",
        constrained: bool = True,
    ) -> None:
        super().__init__()
        self.lift = nn.Conv2d(spec.in_channels, width, 1)
        self.integral: nn.Module | None = None
        if integral_layers and integral == "attention":
            self.integral = GlobalCorrector(spec, width, token_width, integral_layers, tokens)
        elif integral_layers and integral == "fno":
            self.integral = build_fno(width, width, _FNO_MODES, width, integral_layers)
        elif integral_layers:
            raise ValueError(f"integral must be 'attention' or 'fno', got {integral!r}")
        local_operator = DerivativeConv if constrained else Conv
        self.differential = nn.ModuleList(
            nn.Sequential(
                local_operator(spec, width, 2 * width), nn.GELU(), nn.Conv2d(2 * width, width, 1)
            )
            for _ in range(differential_layers)
        )
        self.project = zero_parameters(nn.Conv2d(width, spec.out_channels, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        field = self.lift(inputs)
        if self.integral:
            field = field + self.integral(field)
        for layer in self.differential:
            field = field + layer(field)
        return self.project(field)
