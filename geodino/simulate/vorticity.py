"""Two-dimensional incompressible flow on a periodic square, solved pseudo-spectrally.

    dω/dt + u·∇ω = ν ∇²ω − drag ω + forcing,    ω = ∂v/∂x − ∂u/∂y

With w = u + iv, advection is Im[(∂x − i∂y)² w²] / 2. One complex transform each way therefore
does the work of the standard five real ones. Only the modes that the two-thirds rule keeps are
stored, as (..., kx, ky) with wavenumber zero in the middle.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, fft
from torch.nn.functional import pad

from geodino.errors import GeoDinoError

MAX_TIME_STEP = 0.05  # a forced fluid at rest has no speed to limit its step
STEPS_PER_SPEED_CHECK = 8
_ROW_PADDING = 4


@dataclass(frozen=True)
class Equation:
    """`forcing` maps x and y to the source of vorticity."""

    viscosity: float
    domain_extent: float = 2 * math.pi
    drag: float = 0.0
    forcing: Callable[[Tensor, Tensor], Tensor] | None = None


class Solver:
    """Fourth-order Runge-Kutta on `cells` by `cells` points, with dissipation integrated exactly.

    A step turns the phase of the fastest mode by `courant` radians; 2.8 is the stable limit.
    """

    def __init__(
        self,
        equation: Equation,
        cells: int,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
        courant: float = 2.5,
    ) -> None:
        self.cells, self.courant = cells, courant
        self.max_index = (cells - 1) // 3
        index = torch.arange(-self.max_index, self.max_index + 1, dtype=dtype, device=device)
        ky = index * 2 * math.pi / equation.domain_extent
        k = ky[:, None] + 1j * ky
        squared = ky[:, None] ** 2 + ky**2
        self.highest_wavenumber = float(ky[-1])
        self.damping = equation.viscosity * squared + equation.drag
        self.to_velocity = torch.where(squared > 0, k / squared, 0)
        self.to_tendency = k.conj() ** 2 * (-0.25j / cells**2)
        self.forcing = torch.zeros_like(k)
        if equation.forcing:
            x = torch.arange(cells, dtype=dtype, device=device) * equation.domain_extent / cells
            self.forcing = self.to_modes(equation.forcing(*torch.meshgrid(x, x, indexing="xy")))

    def __call__(self, vorticity: Tensor, duration: float) -> Tensor:
        """Vorticity (..., y, x), on a square grid of any size, `duration` later. Differentiable."""
        return self.to_grid(self.advance(self.to_modes(vorticity), duration), vorticity.shape[-1])

    def to_modes(self, vorticity: Tensor) -> Tensor:
        """Return the retained Fourier coefficients of the trigonometric interpolant."""
        cells = vorticity.shape[-1]
        index = torch.arange(-self.max_index, self.max_index + 1, device=vorticity.device)
        # A coarse grid's Nyquist mode is shared between its positive and negative wavenumber.
        weight = (1 + torch.sign(cells - 2 * index.abs())) / 2
        spectrum = fft.fft2(vorticity.mT, norm="forward")
        return spectrum[..., index % cells, :][..., index % cells] * weight * weight[:, None]

    def to_grid(self, modes: Tensor, cells: int) -> Tensor:
        """Return the field at `cells` by `cells` points: on a coarser grid, a subsample."""
        index = torch.arange(-self.max_index, self.max_index + 1, device=modes.device) % cells
        for dim in (-2, -1):
            shape = list(modes.shape)
            shape[dim] = cells
            modes = modes.new_zeros(shape).index_add(dim, index, modes)
        return fft.ifft2(modes.mT, norm="forward").real

    def advance(self, modes: Tensor, duration: float) -> Tensor:
        """Integrate over exactly `duration`, with steps set by the batch's fastest flow."""
        while duration > 0:
            steps = math.ceil(duration / self._get_max_time_step(modes))
            step, taken = duration / steps, min(steps, STEPS_PER_SPEED_CHECK)
            half_decay = torch.exp(-step / 2 * self.damping).to(modes.dtype)
            for _ in range(taken):
                modes = self._take_step(modes, step, half_decay)
            duration = (steps - taken) * step
        return modes

    def _get_max_time_step(self, modes: Tensor) -> float:
        # The phase that `_compute_velocity` leaves in hides the direction; assume a diagonal.
        velocity = self._compute_velocity(modes.detach())
        speed = math.sqrt(2 * float((velocity.real**2 + velocity.imag**2).max()))
        if not math.isfinite(speed):
            raise GeoDinoError("The vorticity is not finite; start from a field with no gaps.")
        return self.courant / max(speed * self.highest_wavenumber, self.courant / MAX_TIME_STEP)

    def _take_step(self, modes: Tensor, step: float, half_decay: Tensor) -> Tensor:
        first = self._compute_tendency(modes) * half_decay
        midway = modes * half_decay
        second = self._compute_tendency(midway.add(first, alpha=step / 2))
        third = self._compute_tendency(midway.add(second, alpha=step / 2))
        fourth = self._compute_tendency(midway.add(third, alpha=step).mul_(half_decay))
        ahead = midway.add(first, alpha=step / 6).add_(second + third, alpha=step / 3)
        return ahead.mul_(half_decay).add_(fourth, alpha=step / 6)

    def _compute_velocity(self, modes: Tensor) -> Tensor:
        """u + iv, times a plane wave: padding at the end shifts every wavenumber by `max_index`."""
        columns = fft.ifft(modes * self.to_velocity, self.cells, norm="forward")
        # Each row is padded: a stride that is a power of two would thrash the cache.
        padded = pad(columns, (0, _ROW_PADDING, 0, self.cells - columns.shape[-2]))[
            ..., : self.cells
        ]
        return fft.ifft(padded.mT, norm="forward")

    def _compute_tendency(self, modes: Tensor) -> Tensor:
        velocity = self._compute_velocity(modes)
        retained = slice(self.max_index, 3 * self.max_index + 1)  # squaring doubles the shift
        rows = fft.fft(velocity * velocity)[..., retained].contiguous()
        half = fft.fft(rows.mT)[..., retained] * self.to_tendency
        return half.flip(-2, -1).conj_physical_().add_(half).add_(self.forcing)
