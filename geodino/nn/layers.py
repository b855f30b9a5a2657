"""Small parts that several networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Pointwise(nn.Linear):
    """A 1 x 1 convolution, which a CPU runs faster as a matrix product."""

    def forward(self, field: Tensor) -> Tensor:
        return super().forward(field.movedim(1, -1)).movedim(-1, 1)


def to_channels_last(field: Tensor) -> Tensor:
    """Convert to the memory order in which convolutions are fastest."""
    return field.contiguous(memory_format=torch.channels_last)


def normalise_channels(field: Tensor) -> Tensor:
    """Scale to zero mean and unit variance over the channels of each cell."""
    return F.layer_norm(field.movedim(1, -1), field.shape[1:2]).movedim(-1, 1)


def zero_parameters[Layer: nn.Module](layer: Layer) -> Layer:
    """Zero a layer in place and return it, so that an untrained network changes nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
