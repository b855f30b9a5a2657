"""Two-layer quasi-geostrophic flow on a doubly periodic plane, in units of cells and days.

∂q/∂t + J(ψ, q) + U ∂q/∂x + Q_y ∂ψ/∂x = forcing - drag,
q₁ = ∇²ψ₁ + F₁(ψ₂ - ψ₁),   q₂ = ∇²ψ₂ + F₂(ψ₁ - ψ₂) + topography
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fft import irfft2, rfft2

from geodino.nn.spectral import compute_wavenumbers

_FILTER_CUTOFF = 0.65 * math.pi  # the exponential filter of Arbic and Flierl (2003)
_FILTER_STRENGTH = 23.6
_COURANT = 0.33
_MIN_DAILY_STEPS = 4
_ADAMS_BASHFORTH = ((1.0,), (1.5, -0.5), (23 / 12, -16 / 12, 5 / 12))


@dataclass(frozen=True)
class TwoLayerOcean:
    deformation_radius: float
    depth_ratio: float  # upper layer over lower
    beta: float
    shear: float = 0.0  # the upper layer's mean eastward speed
    drag: float = 0.0
    external_radius: float = math.inf  # the barotropic deformation radius
    topography: Tensor | float = 0.0  # as potential vorticity
    relaxation_rate: Tensor | float = 0.0  # each cell's rate of relaxation to its initial vorticity

    def integrate(
        self, stream_function: Tensor, days: int, forcing: Tensor | None = None
    ) -> Tensor:
        """Integrate the flow.

        Args:
            stream_function: The initial state (layer, y, x), in cells² per day.
            days: The duration.
            forcing: (day, y, x), added to the upper layer's vorticity after each day.

        Returns:
            The upper layer's stream function after each day, (day, y, x).
        """
        shape = stream_function.shape[-2], stream_function.shape[-1]
        ky, kx = compute_wavenumbers(shape)
        k2 = ky**2 + kx**2
        upper = 1 / (self.deformation_radius**2 * (1 + self.depth_ratio))
        lower = upper * self.depth_ratio
        diagonal = torch.stack([-k2 - upper, -k2 - lower - self.external_radius**-2])
        coupling = torch.tensor([upper, lower])[:, None, None]
        determinant = (diagonal.prod(0) - upper * lower).where(k2 > 0, torch.inf)
        inverse_diagonal, inverse_coupling = (
            diagonal.flip(0) / determinant + 0j,
            -coupling / determinant + 0j,
        )

        gradient = self.beta + self.shear * torch.tensor([upper, -lower])[:, None, None]
        linear_operator = -1j * kx * gradient + torch.stack([0 * k2, self.drag * k2])
        mean_flow = torch.tensor([self.shear, 0.0])[:, None, None]
        bottom_vorticity = torch.stack([torch.zeros(shape), torch.zeros(shape) + self.topography])
        to_velocity = torch.stack(torch.broadcast_tensors(-1j * ky, 1j * kx))[:, None]
        divergence = torch.stack(torch.broadcast_tensors(1j * kx, 1j * ky))[:, None]
        spectral_filter = (
            torch.exp(-_FILTER_STRENGTH * (k2.sqrt() - _FILTER_CUTOFF).clamp(min=0) ** 4) + 0j
        )

        stream = rfft2(stream_function)
        vorticity = diagonal * stream + coupling * stream.flip(0)
        initial = irfft2(vorticity, s=shape)
        frames = []
        for day in range(days):
            steps = (
                math.ceil(irfft2(to_velocity * stream, s=shape).abs().max() / _COURANT)
                + _MIN_DAILY_STEPS
            )
            tendencies: list[Tensor] = []
            for _ in range(steps):
                velocity = irfft2(to_velocity * stream, s=shape)
                velocity[0] += mean_flow
                current = irfft2(vorticity, s=shape)
                flux = rfft2(velocity * (current + bottom_vorticity)) * divergence
                relaxation = rfft2(self.relaxation_rate * (initial - current))
                tendencies = [
                    linear_operator * stream - flux[0] - flux[1] + relaxation,
                    *tendencies[:2],
                ]
                for weight, tendency in zip(
                    _ADAMS_BASHFORTH[len(tendencies) - 1], tendencies, strict=True
                ):
                    vorticity.add_(tendency, alpha=weight / steps)
                vorticity *= spectral_filter
                stream = inverse_diagonal * vorticity + inverse_coupling * vorticity.flip(0)
            frames.append(irfft2(stream[0], s=shape))
            if forcing is not None:
                vorticity[0] += rfft2(forcing[day])
        return torch.stack(frames)
