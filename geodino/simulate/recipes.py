"""The three turbulent flows of the benchmarks, and the sizes in which they are made."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, fft

from geodino.errors import GeoDinoError
from geodino.simulate.vorticity import Equation, Solver

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Size:
    solver_cells: int
    train: int
    validation: int
    test: int


@dataclass(frozen=True)
class FlowConfig:
    """A flow, and the frames of it that are stored: `cells` by `cells`, `interval` apart.

    `initial` shapes white noise (..., y, x) into vorticity. That is run for `spin_up` on the stored
    grid, which suffices for a forced flow, then for `warm_up` on the solver's.
    """

    name: str
    equation: Equation
    initial: Callable[[Tensor], Tensor]
    cells: int
    frames: int
    interval: float
    warm_up: float
    sizes: Mapping[str, Size]
    spin_up: float = 0.0

    def get_size(self, name: str) -> Size:
        if name not in self.sizes:
            raise GeoDinoError(f"There is no size {name!r}; choose from {', '.join(self.sizes)}.")
        return self.sizes[name]

    def step(self, vorticity: Tensor, size: str = "cpu") -> Tensor:
        """Advance by one frame, on the solver's grid. Differentiable.

        Args:
            vorticity: (..., y, x), on a square grid of any size.
            size: Selects the solver's resolution, "cpu" or "paper".

        Returns:
            The vorticity `interval` later, with the same shape.
        """
        cells = self.get_size(size).solver_cells
        solver = Solver(self.equation, cells, vorticity.device, vorticity.dtype)
        return solver(vorticity, self.interval)

    def solve(self, noise: Tensor) -> Tensor:
        """Return frames (..., time, y, x) from white `noise` (..., y, x) on the solver's grid."""
        vorticity = self.initial(noise)
        if self.spin_up:
            coarse = Solver(self.equation, self.cells, noise.device, noise.dtype)
            vorticity = coarse(vorticity, self.spin_up)
        solver = Solver(self.equation, noise.shape[-1], noise.device, noise.dtype)
        modes = solver.to_modes(vorticity)
        frames = []
        for duration in [self.warm_up] + [self.interval] * (self.frames - 1):
            modes = solver.advance(modes, duration)
            frames.append(solver.to_grid(modes, self.cells))
        return torch.stack(frames, dim=-3)


def make_mcwilliams_field(noise: Tensor) -> Tensor:
    """A stream function of amplitude 1 / (k (1 + (k/4)⁴)), with mean squared speed 0.5."""
    k = _get_wavenumber(noise)
    speed = fft.fft2(noise, norm="forward") * (k > 0) / (1 + (k / 4) ** 4)
    speed = speed * math.sqrt(0.5) / torch.linalg.vector_norm(speed, dim=(-2, -1), keepdim=True)
    return fft.ifft2(k * speed, norm="forward").real


def make_gaussian_field(noise: Tensor, alpha: float = 2.5, tau: float = 7.0) -> Tensor:
    """Covariance 2 τ^(2α−2) (τ² − ∇²)^−α on the unit torus, as in Li et al.'s generator."""
    k = 2 * math.pi * _get_wavenumber(noise)
    amplitude = math.sqrt(2) * tau ** (alpha - 1) * (k**2 + tau**2) ** (-alpha / 2) * (k > 0)
    return fft.ifft2(amplitude * fft.fft2(noise, norm="ortho"), norm="forward").real


def make_kolmogorov_forcing(x: Tensor, y: Tensor) -> Tensor:
    return 4 * torch.cos(4 * y)


def make_diagonal_forcing(x: Tensor, y: Tensor) -> Tensor:
    phase = 2 * math.pi * (x + y)
    return 0.1 * (torch.sin(phase) + torch.cos(phase))


def _get_wavenumber(field: Tensor) -> Tensor:
    cells = field.shape[-1]
    index = fft.fftfreq(cells, 1 / cells, dtype=field.dtype, device=field.device)
    return torch.hypot(index, index[:, None])


KOLMOGOROV = FlowConfig(
    "kolmogorov",
    Equation(viscosity=1e-3, drag=0.1, forcing=make_kolmogorov_forcing),
    make_mcwilliams_field,
    cells=128,
    frames=100,
    interval=0.1,
    spin_up=18.0,
    warm_up=2.0,
    sizes={"cpu": Size(256, 20, 2, 8), "paper": Size(512, 1024, 128, 128)},
)
MCWILLIAMS = FlowConfig(
    "mcwilliams",
    Equation(viscosity=2e-4),
    make_mcwilliams_field,
    cells=128,
    frames=100,
    interval=0.055,
    warm_up=4.5,
    sizes={"cpu": Size(256, 64, 4, 12), "paper": Size(512, 1024, 128, 128)},
)
LI = FlowConfig(
    "li",
    Equation(viscosity=1e-5, domain_extent=1.0, forcing=make_diagonal_forcing),
    make_gaussian_field,
    cells=64,
    frames=20,
    interval=1.0,
    warm_up=1.0,
    sizes={"cpu": Size(256, 56, 4, 12), "paper": Size(256, 960, 120, 120)},
)
RECIPES = {recipe.name: recipe for recipe in (KOLMOGOROV, MCWILLIAMS, LI)}
# The identifiers in the cache's key and the files' `parameters`, which a rename must not change.
FUNCTION_IDS: dict[Callable[..., Tensor], str] = {
    make_mcwilliams_field: "mcwilliams_field",
    make_gaussian_field: "gaussian_field",
    make_kolmogorov_forcing: "kolmogorov_forcing",
    make_diagonal_forcing: "diagonal_forcing",
}


def find_recipe(name: str) -> FlowConfig:
    if name not in RECIPES:
        raise GeoDinoError(f"There is no recipe {name!r}; choose from {', '.join(RECIPES)}.")
    return RECIPES[name]
