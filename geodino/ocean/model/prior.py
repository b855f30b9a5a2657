"""The encoder's learned prior: how much variance the ocean has at each wavenumber and time mode."""

import math

import torch
from torch import Tensor, nn

from geodino.nn.spectral import compute_time_correlation, compute_time_modes, compute_wavenumbers

# Amplitude (m), length (cells), smoothness and lifetime (days) of each Matérn part, untrained.
_HEIGHT = [[0.1, 20.0, 2.0, 30.0], [0.1, 5.0, 4.0, 20.0], [0.005, 1.5, 2.0, 5.0]]
_POTENTIAL = [[0.02, 20.0, 2.0, 2.0], [0.005, 4.0, 2.0, 2.0], [0.002, 1.5, 2.0, 5.0]]


class Prior(nn.Module):
    """A Gaussian process over space and time, as a sum of Matérn parts.

    Its first field is the height. For total currents, `divergent` adds a velocity potential.
    """

    def __init__(self, divergent: bool = False) -> None:
        super().__init__()
        parts = [_HEIGHT, _POTENTIAL] if divergent else [_HEIGHT]
        self.log_parts = nn.Parameter(torch.tensor(parts).log())

    def forward(self, shape: tuple[int, int], days: Tensor) -> Tensor:
        """The variance of each (field, time mode, y wavenumber, x wavenumber)."""
        amplitude, length, smoothness, lifetime = self.log_parts.exp()[..., None, None].unbind(2)
        ky, kx = compute_wavenumbers(shape)
        decay = torch.log1p((ky**2 + kx**2) * length**2 / (2 * smoothness))
        spectrum = math.tau * (amplitude * length) ** 2 * torch.exp(-(smoothness + 1) * decay)
        modes = compute_time_modes(days)
        mode_variance = (
            (modes * (compute_time_correlation(days, lifetime) @ modes)).sum(dim=-2).float()
        )
        return torch.einsum("fpm,fpyx->fmyx", mode_variance, spectrum)
