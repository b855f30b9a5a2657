"""A DINO with the advection equation built in: the dynamics named `dino`.

A day is  η ← η + (P ∘ D ∘ I ∘ L)(η)  (equation 5), in units of cells and days:

- L lifts the height η, and a memory of its recent changes, to a hidden field.
- I, the integral operator, mixes that field by self-attention, and gives the smoothed flow and
  vorticity by radial kernels.
- D, the differential operator, multiplies their constrained derivatives, which is advection. The
  hidden field gives, cell by cell, the weights of advection, memory and damping.
- P projects these sources of vorticity back to height through Green's kernels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.fft import irfft2, rfft2
from torch.nn import functional as F

from geodino.nn.integral import RadialKernels
from geodino.nn.stencils import Stencils
from geodino.ocean.baselines.coefficients import CoefficientNetwork, Coefficients
from geodino.ocean.model.latent_grid import (
    compute_cells_per_day_per_slope,
    compute_speed_per_slope,
    shift_field,
)
from geodino.ocean.model.state import LATENT_DAYS, InitialState, LatentForecast

MAX_CELLS_PER_DAY = 5.0  # faster advection would outrun the time step
_MEMORY_DAYS = (0.6, 2.0, 8.0)


@dataclass(frozen=True)
class AdvectionConfig:
    """The switches are for ablations."""

    width: int = 48
    radii_cells: tuple[float, ...] = (1.0, 2.2, 6.0)
    attention: bool = True
    green: bool = True
    constrained: bool = True
    history: bool = True


class _Operators(NamedTuple):
    """The parts of the equation that hold through one forecast."""

    smoothing: Tensor  # of the flow
    gradient: Tensor  # of the smoothed vorticity, x then y
    slopes: Tensor  # spectrum of η to those of the flow's and the vorticity's slopes, x then y
    laplacian: Tensor
    green: Tensor
    cells_per_day_per_slope: Tensor  # cells a day, per slope
    taper: Tensor

    def compute_advection_terms(self, slopes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The flow east and north and the vorticity's slopes, from slopes (batch, 4, y, x)."""
        x, y, along_x, along_y = slopes.split(1, dim=1)
        rate = torch.rsqrt(
            self.cells_per_day_per_slope**-2 + (x * x + y * y) / MAX_CELLS_PER_DAY**2
        )
        return -y * rate, x * rate, along_x, along_y


class AdvectionDINO(nn.Module):
    def __init__(self, config: AdvectionConfig) -> None:
        super().__init__()
        self.config = config
        self.stencils = Stencils([(0, 1), (1, 0), (0, 2), (2, 0)], constrained=config.constrained)
        self.smoothing = RadialKernels([1.0, 1.0], power=0, blur_cells=0.9)
        self.green = RadialKernels(list(config.radii_cells), power=1, blur_cells=0.3)
        self.feature_filter = RadialKernels([4.0], power=0.5)
        self.history_filter = RadialKernels([1.0] * 2 * len(_MEMORY_DAYS), power=0, blur_cells=0.5)
        age = torch.arange(LATENT_DAYS - 1).flip(0)
        self.history_logits = nn.Parameter(-age / torch.tensor(_MEMORY_DAYS)[:, None])
        self.coefficient_network = CoefficientNetwork(
            config.width,
            len(config.radii_cells),
            2 * len(_MEMORY_DAYS),
            config.attention,
        )

    def forward(self, state: InitialState, days: int) -> LatentForecast:
        if not self.config.history:
            state = state._replace(tendency_mask=torch.zeros_like(state.tendency_mask))
        shape = state.sea.shape[-2], state.sea.shape[-1]
        operators = self._build_operators(state, shape)
        memory = self._compute_history_tendencies(state, operators)
        slopes, vorticity = self._differentiate(state, state.height[:, -1], operators)

        speed = compute_speed_per_slope(state.latitude)
        feature_filter = self.feature_filter(shape) + 0j

        def scale_to_velocity(spectra: Tensor) -> Tensor:
            """Vorticity-like spectra as fields that weigh scales as velocity does, in m/s."""
            return irfft2(spectra * feature_filter, s=shape) * speed

        features = scale_to_velocity(
            torch.cat([vorticity, memory, vorticity * operators.gradient], dim=1)
        )
        recurrent_state = self.coefficient_network.initialise_state(
            state, features, slopes[:, :2] * speed
        )
        memory = irfft2(memory * self.history_filter(shape), s=shape)
        first_vorticity, scaled_vorticity = irfft2(vorticity, s=shape), features[:, :1]

        change = torch.zeros_like(vorticity)
        drift = torch.zeros_like(slopes[:, :2])
        changes, stds = [change], [recurrent_state.predict_std()]
        for _ in range(days):
            now = slopes + irfft2(change * operators.slopes, s=shape)
            vorticity_change, flow = change * operators.laplacian, now[:, :2]
            scaled_change = scale_to_velocity(vorticity_change)
            coefficients = recurrent_state.step(
                torch.cat([flow * speed, scaled_vorticity + scaled_change, scaled_change], dim=1)
            )
            east, north, *_ = terms = operators.compute_advection_terms(now)
            step = coefficients.steering_velocity + coefficients.memory_advection_gain * torch.cat(
                [east, north], dim=1
            )
            history_forcing = (coefficients.memory * shift_field(memory, drift + step / 2)).sum(
                1, keepdim=True
            )
            drift = drift + step
            damped = (first_vorticity + irfft2(vorticity_change, s=shape)) * coefficients.damping
            forcing = history_forcing - damped + coefficients.source / speed
            change = change + _advance_one_day(now, terms, operators, coefficients, forcing)
            changes.append(change)
            stds.append(recurrent_state.predict_std())
        change = irfft2(torch.cat(changes, dim=1), s=shape)
        return LatentForecast(change, torch.stack(stds, dim=1))

    def _build_operators(self, state: InitialState, shape: tuple[int, int]) -> _Operators:
        d_dx, d_dy, d_dxx, d_dyy = self.stencils.compute_symbols(shape)
        laplacian, slopes = d_dxx + d_dyy, torch.stack([d_dx, d_dy])
        flow, vorticity_smoothing = self.smoothing(shape)
        green = self.green(shape)
        return _Operators(
            smoothing=flow,
            gradient=vorticity_smoothing * slopes,
            slopes=torch.cat([flow * slopes, vorticity_smoothing * slopes * laplacian]),
            laplacian=laplacian,
            green=0j - (green if self.config.green else torch.ones_like(green)),
            cells_per_day_per_slope=compute_cells_per_day_per_slope(state.latitude),
            taper=state.compute_edge_taper() * state.compute_geostrophic_weight() * state.sea,
        )

    def _differentiate(
        self, state: InitialState, height: Tensor, operators: _Operators
    ) -> tuple[Tensor, Tensor]:
        """The slopes of one day's height (batch, y, x), and the spectrum of its vorticity."""
        # The height is not periodic, so it is differentiated first, and tapered after.
        level = height - height.mean(dim=(1, 2), keepdim=True)
        x, y, xx, yy = (self.stencils(level) * state.compute_edge_taper()).split(1, dim=1)
        flow, vorticity = rfft2(torch.cat([x, y, (xx + yy) * state.sea], dim=1)).split(2, dim=1)
        slopes = torch.cat([flow * operators.smoothing, vorticity * operators.gradient], dim=1)
        return irfft2(slopes, s=height.shape[-2:]), vorticity

    def _compute_history_tendencies(self, state: InitialState, operators: _Operators) -> Tensor:
        """Spectra of recent daily changes of vorticity, then of those that advection predicted."""
        vorticity, advection = [], []
        with torch.no_grad():  # the operators learn enough from the forecast itself
            for height in state.height.unbind(1):
                slopes, spectrum = self._differentiate(state, height, operators)
                east, north, along_x, along_y = operators.compute_advection_terms(slopes)
                vorticity.append(spectrum)
                advection.append(-(east * along_x + north * along_y) * operators.taper)
        known = state.tendency_mask.flatten(1)[:, None]
        weights = F.normalize(self.history_logits.exp() * known, p=1, dim=-1)
        # With one input day, the day-0 advection term gets weight 1, so that the coefficient
        # network still receives its magnitude.
        between = F.pad(weights, (1, 0)) / 2 + F.pad(weights, (0, 1)) / 2
        between = between + F.pad(1 - known[..., -1:], (LATENT_DAYS - 1, 0))
        differences = F.pad(weights, (1, 0)) - F.pad(weights, (0, 1)) + 0j
        observed = torch.einsum("bmd,bdyx->bmyx", differences, torch.cat(vorticity, dim=1))
        predicted = rfft2(torch.einsum("bmd,bdyx->bmyx", between, torch.cat(advection, dim=1)))
        return torch.cat([observed, predicted * (operators.green[1] * operators.laplacian)], dim=1)


def _advance_one_day(
    slopes: Tensor,
    terms: tuple[Tensor, ...],
    operators: _Operators,
    coefficients: Coefficients,
    forcing: Tensor,
) -> Tensor:
    """The spectrum of a day's change of height, in three Runge-Kutta stages."""
    gains = coefficients.advection * -operators.taper
    steer_east, steer_north = (coefficients.steering_velocity * -operators.taper).split(1, dim=1)
    steady = torch.cat([coefficients.beta * -slopes[:, :1], forcing], dim=1) * operators.taper
    steady = (rfft2(steady) * operators.green[-2:]).sum(dim=1, keepdim=True)
    widest = torch.eye(len(operators.green), device=gains.device)[-1, :, None, None]

    def compute_tendency(terms: tuple[Tensor, ...]) -> Tensor:
        east, north, along_x, along_y = terms
        steered = steer_east * along_x + steer_north * along_y
        sources = torch.addcmul(gains * (east * along_x + north * along_y), widest, steered)
        return (rfft2(sources) * operators.green).sum(dim=1, keepdim=True) + steady

    def evaluate_stage(step: Tensor) -> Tensor:
        moved = slopes + irfft2(step * operators.slopes, s=slopes.shape[-2:])
        return compute_tendency(operators.compute_advection_terms(moved))

    return evaluate_stage(evaluate_stage(compute_tendency(terms) / 3) / 2)
