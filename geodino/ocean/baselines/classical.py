"""Baselines with a few fitted constants and no network."""

import torch
from torch import Tensor, nn
from torch.fft import irfft2, rfft2

from geodino.nn.spectral import apply_gaussian_blur, compute_wavenumbers, make_indices
from geodino.nn.stencils import Stencils
from geodino.ocean.model.latent_grid import compute_cells_per_day_per_slope, compute_spacing_km
from geodino.ocean.model.state import LATENT_DAYS, InitialState, LatentForecast, accumulate_changes

_BETA_AT_EQUATOR = 2.29e-11 * 1e3 * 86400  # per km and day


class Extrapolation(nn.Module):
    """Damped linear extrapolation: a weighted mean of recent daily changes, fading each day."""

    def __init__(self) -> None:
        super().__init__()
        self.log_weights = nn.Parameter(-torch.arange(LATENT_DAYS - 1.0).flip(0) / 2)
        self.gain = nn.Parameter(torch.tensor(0.5))
        self.log_fading_days = nn.Parameter(torch.tensor(1.2))
        self.smoothing = nn.Parameter(torch.tensor(0.5))
        self.damping = nn.Parameter(torch.tensor(0.1))

    def forward(self, state: InitialState, days: int) -> LatentForecast:
        weights = self.log_weights.exp()[:, None, None] * state.tendency_mask
        trend = (weights * state.height.diff(dim=1)).sum(1, keepdim=True)
        trend = trend / weights.sum(1, keepdim=True).clamp(min=1e-6)
        trend = self.gain * torch.lerp(trend, apply_gaussian_blur(trend, 1.5), self.smoothing)
        today = state.height[:, -1:]
        lead = make_indices(days, trend)[:, None, None]
        daily = trend * torch.exp(-lead / self.log_fading_days.exp())
        daily = daily - self.damping * (today - apply_gaussian_blur(today, 1.5)) * torch.exp(
            -lead / 7
        )
        return LatentForecast(accumulate_changes(daily * state.compute_geostrophic_weight()))


class QuasiGeostrophy(nn.Module):
    """1.5-layer quasi-geostrophy from the last map:  (∇² - 1/R²) ∂η/∂t = -u·∇∇²η - β ∂η/∂x + ν∇⁴η.

    The radius R, the viscosity, the smoothing of the flow and a gain on the tendency are fitted.
    """

    STEPS_PER_DAY = 2

    def __init__(self) -> None:
        super().__init__()
        self.stencils = Stencils([(0, 1), (1, 0), (0, 2), (2, 0)]).requires_grad_(False)
        self.log_constants = nn.Parameter(torch.tensor([1.7, 0.05, 0.8, 0.6]).log())

    def forward(self, state: InitialState, days: int) -> LatentForecast:
        radius, viscosity, blur_cells, gain = self.log_constants.exp()
        shape = state.sea.shape[-2], state.sea.shape[-1]
        k2 = torch.hypot(*compute_wavenumbers(shape, radius.device)) ** 2
        d_dx, d_dy, d_dxx, d_dyy = self.stencils.compute_symbols(shape)
        smooth = torch.exp(-k2 * blur_cells**2 / 2)
        of_height = torch.stack([d_dx, d_dy, d_dxx + d_dyy])
        to_fields = torch.stack([smooth + 0j, smooth + 0j, smooth * d_dx, smooth * d_dy, -k2 + 0j])
        x, y, xx, yy = (self.stencils(state.height[:, -1]) * state.compute_edge_taper()).unbind(1)
        initial = rfft2(torch.stack([x, y, xx + yy], dim=1))
        spacing = compute_spacing_km(state.latitude)
        cells_per_day_per_slope = compute_cells_per_day_per_slope(state.latitude)
        beta = _BETA_AT_EQUATOR * state.latitude.deg2rad().cos() * spacing
        taper = state.compute_edge_taper() * state.compute_geostrophic_weight() * state.sea

        def compute_tendency(change: Tensor) -> Tensor:
            flow, vorticity = (initial + change * of_height).split(2, dim=1)
            spectra = torch.cat([flow, vorticity.expand(-1, 3, -1, -1)], dim=1) * to_fields
            x, y, along_x, along_y, diffusion = irfft2(spectra, s=shape).split(1, dim=1)
            limited = cells_per_day_per_slope * torch.rsqrt(
                1 + (x * x + y * y) * (cells_per_day_per_slope / 8) ** 2
            )
            source = gain * limited * (y * along_x - x * along_y) - beta * x + viscosity * diffusion
            return -rfft2(source * taper) / (k2 + radius**-2) / self.STEPS_PER_DAY

        changes = [torch.zeros_like(initial[:, :1])]
        for _ in range(days * self.STEPS_PER_DAY):
            now = changes[-1]
            changes.append(
                now + compute_tendency(now + compute_tendency(now + compute_tendency(now) / 3) / 2)
            )
        daily = torch.cat(changes[:: self.STEPS_PER_DAY], dim=1)
        return LatentForecast(irfft2(daily, s=shape))
