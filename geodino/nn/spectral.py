"""Wavenumbers, temporal modes and Gaussian filters."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_REFERENCE_LIFETIME_DAYS = 10.0
_MIN_EXPONENT = -12  # smaller Gaussian weights are dropped, which avoids slow denormal numbers


def compute_time_correlation(days: Tensor, lifetime_days: Tensor | float) -> Tensor:
    """Return the (day, day) Matérn-3/2 correlation of a process with that lifetime."""
    lag = math.sqrt(3) * (days[:, None] - days).abs().double() / lifetime_days
    return (1 + lag) * torch.exp(-lag)


def compute_time_modes(days: Tensor) -> Tensor:
    """Return an orthonormal (day, mode) basis in which smooth series are nearly uncorrelated."""
    return torch.linalg.eigh(compute_time_correlation(days, _REFERENCE_LIFETIME_DAYS)).eigenvectors


def compute_wavenumbers(
    shape: tuple[int, int], device: torch.device | None = None
) -> tuple[Tensor, Tensor]:
    """Return radians per cell along y and x, shaped to broadcast over a real FFT."""
    rows, columns = shape
    ky, kx = torch.fft.fftfreq(rows, device=device), torch.fft.rfftfreq(columns, device=device)
    return math.tau * ky[:, None], math.tau * kx


def make_indices(size: int, like: Tensor) -> Tensor:
    """Return 0, 1, ... on the device of `like`, since a copy from the CPU would stall a GPU."""
    return torch.arange(size, dtype=like.dtype, device=like.device)


def apply_gaussian_blur(field: Tensor, sigma_cells: float) -> Tensor:
    """Return the Gaussian mean over the last two axes, of the cells that exist."""

    def build_matrix(size: int) -> Tensor:
        index = make_indices(size, field)
        exponent = -0.5 * ((index[:, None] - index) / sigma_cells) ** 2
        return F.normalize(
            exponent.clamp(min=_MIN_EXPONENT).exp() * (exponent > _MIN_EXPONENT), p=1, dim=1
        )

    return build_matrix(field.shape[-2]) @ field @ build_matrix(field.shape[-1]).T
