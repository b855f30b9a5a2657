"""The local differential operator: convolutions that are derivatives for any weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.nn.spectral import compute_wavenumbers, make_indices

_WEIGHT_SCALE = 0.1  # so that the learning rate of the other layers suits the stencils


class Stencils(nn.Module):
    """Learned stencils, one for each derivative (order along y, order along x).

        Σ_j K_j u(x + j h) / h^p  →  D^p u(x)   as h → 0        (equation 8)

    holds when the moments Σ_j K_j j^m / m! of degree up to p are 1 for the requested derivative and
    0 otherwise. Those, and the ones of degree p + 1, are fixed here, so the error is O(h²); only
    the higher moments are learned.

    Args:
        derivatives: The orders (along y, along x) of each stencil.
        size: The cells along each side of a stencil; odd.
        constrained: If False, all moments are learned.
    """

    def __init__(
        self, derivatives: list[tuple[int, int]], size: int = 5, constrained: bool = True
    ) -> None:
        super().__init__()
        self.size = size
        self.orders = [sum(derivative) for derivative in derivatives]
        offsets = torch.arange(size, dtype=torch.float64) - size // 2
        along_axis = torch.stack([offsets**m / math.factorial(m) for m in range(size)])
        moments = torch.kron(along_axis, along_axis)
        degree = (torch.arange(size)[:, None] + torch.arange(size)).flatten()

        base_kernels = torch.stack([moments.inverse()[:, y * size + x] for y, x in derivatives])
        projections = torch.eye(size**2, dtype=torch.float64).repeat(len(derivatives), 1, 1)
        if constrained:
            for projection, order in zip(projections, self.orders, strict=True):
                fixed_moments = moments[degree <= order + 1]
                projection -= fixed_moments.pinverse() @ fixed_moments
        self.base_kernels, self.projections = (
            base_kernels,
            projections,
        )  # not buffers: MPS cannot hold their float64
        self.weight = nn.Parameter(torch.zeros(len(derivatives), size**2))

    def compute_kernels(self) -> Tensor:
        """Return (derivative, size, size), for unit spacing."""
        base_kernels, projections = (
            part.to(self.weight, non_blocking=True)
            for part in (self.base_kernels, self.projections)
        )
        learned = (projections * self.weight[:, None]).sum(-1)  # a GPU may round a matmul to TF32
        return (base_kernels + _WEIGHT_SCALE * learned).view(-1, self.size, self.size)

    def forward(self, field: Tensor, spacing: Tensor | float = 1.0) -> Tensor:
        """Map (..., y, x) to (..., derivative, y, x); inaccurate within size // 2 of an edge."""
        padded = F.pad(field.reshape(-1, 1, *field.shape[-2:]), [self.size // 2] * 4, "replicate")
        # A grouped convolution is not rounded to TF32 on a GPU, which would erase differences.
        count = len(self.orders)
        copies = padded.expand(-1, count, -1, -1)
        sums = F.conv2d(copies, self.compute_kernels()[:, None], groups=count).unbind(1)
        scaled = [total / spacing**order for total, order in zip(sums, self.orders, strict=True)]
        return torch.stack(scaled, dim=1).view(*field.shape[:-2], -1, *field.shape[-2:])

    def compute_symbols(self, shape: tuple[int, int]) -> Tensor:
        """Return the Fourier multipliers (derivative, ky, kx) on a periodic grid of `shape`."""
        kernels = self.compute_kernels()
        offsets = make_indices(self.size, kernels) - self.size // 2
        ky, kx = compute_wavenumbers(shape, kernels.device)
        along_y, along_x = torch.exp(1j * ky * offsets), torch.exp(1j * offsets[:, None] * kx)
        return along_y @ kernels.to(along_y.dtype) @ along_x
