"""The computer vision backbones: U-Net, ResNet and ViT."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.fields.model.blocks import (
    Conv,
    PatchEmbedding,
    ResidualBlock,
    TransformerLayer,
    build_conv_block,
    build_upsampler,
)
from geodino.fields.model.spec import FieldSpec
from geodino.nn.layers import zero_parameters


class UNet(nn.Module):
    """Ronneberger et al. 2015: a contracting and an expanding path, joined at every scale.

    `bridge(width)` builds the module on the skip connection of each scale.
    """

    def __init__(
        self,
        spec: FieldSpec,
        widths: Sequence[int] = (16, 32, 64, 96),
        extra_inputs: int = 0,
        bridge: Callable[[int], nn.Module] = nn.Identity,
    ) -> None:
        super().__init__()

        def build_block(inputs: int, outputs: int) -> nn.Module:
            first, second = (Conv(spec, n, outputs) for n in (inputs, outputs))
            return nn.Sequential(first, nn.GELU(), second, nn.GELU())

        inputs = spec.in_channels + extra_inputs
        self.down = nn.ModuleList(build_block(a, b) for a, b in pairwise([inputs, *widths]))
        self.bridges = nn.ModuleList(bridge(width) for width in widths)
        self.upsample = nn.ModuleList(build_upsampler(a, b) for a, b in pairwise(widths[::-1]))
        self.up = nn.ModuleList(build_block(2 * width, width) for width in widths[-2::-1])
        self.project = zero_parameters(nn.Conv2d(widths[0], spec.out_channels, 1))

    def forward(self, field: Tensor) -> Tensor:
        skips = []
        for level, (block, bridge) in enumerate(zip(self.down, self.bridges, strict=True)):
            field = block(F.avg_pool2d(field, 2) if level else field)
            skips.append(bridge(field))
        field = skips.pop()
        for upsample, block in zip(self.upsample, self.up, strict=True):
            field = block(torch.cat([upsample(field), skips.pop()], dim=1))
        return self.project(field)


class ResNet(nn.Sequential):
    """He et al. 2016: a strided stem, then residual blocks at one scale."""

    def __init__(self, spec: FieldSpec, width: int = 32, blocks: int = 8) -> None:
        super().__init__(
            build_conv_block(spec, spec.in_channels, width, 5, stride=2),
            *(ResidualBlock(spec, width) for _ in range(blocks)),
            zero_parameters(nn.Conv2d(width, 4 * spec.out_channels, 1)),
            nn.PixelShuffle(2),
        )


class ViT(nn.Module):
    """Dosovitskiy et al. 2021: a transformer over patches, each decoded linearly."""

    def __init__(
        self, spec: FieldSpec, width: int = 128, layers: int = 4, tokens: int = 256
    ) -> None:
        super().__init__()
        self.patches = PatchEmbedding(spec, spec.in_channels, width, spec.out_channels, tokens)
        self.layers = nn.Sequential(*(TransformerLayer(width) for _ in range(layers)))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.patches.restore_field(self.layers(self.patches.embed_patches(inputs)), inputs)
