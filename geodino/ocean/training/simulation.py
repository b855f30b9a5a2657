"""Simulated oceans as training series. They start from patches of the bundled global map.

Some runs are seen as a numerical model would give them, the others as mapped altimetry does:
smoothed in space and time, with correlated noise.
"""

import math
from functools import cache

import numpy as np
import pandas as pd
import torch
import xarray as xr
from scipy.ndimage import gaussian_filter, gaussian_filter1d, map_coordinates
from torch import Tensor
from torch.fft import irfft2, rfft2

from geodino.geo.earth import EARTH_RADIUS, EARTH_ROTATION
from geodino.geo.regions import REGIONS
from geodino.nn.spectral import apply_gaussian_blur, compute_wavenumbers
from geodino.ocean.model.latent_grid import (
    KM_PER_DAY_PER_M_S,
    SPACING_DEGREES,
    compute_cells_per_day_per_slope,
    compute_spacing_km,
    compute_speed_per_slope,
    convert_latitude_to_row,
    convert_row_to_latitude,
)
from geodino.ocean.training.day_store import DIMENSIONS
from geodino.runtime.paths import ASSETS
from geodino.simulate.two_layer import TwoLayerOcean

_CELLS = 128
_SPIN_UP_DAYS, _STORED_DAYS = 20, 42
_SMOOTHING_DAYS = 6  # run this much longer, so that the last maps are smoothed like the others
_ALTIMETRIC_PROBABILITY = 0.6


def simulate_maps(seed: int, is_mapped: bool) -> xr.Dataset:
    """Return one run as maps of `adt`; with `is_mapped`, often with a product's errors."""
    rng = np.random.default_rng(seed)
    latitude, patch, sea = _draw_patch(rng)
    height = _run_ocean(patch, sea, latitude, _SPIN_UP_DAYS + _STORED_DAYS + _SMOOTHING_DAYS, rng)
    altimetric = rng.random() < _ALTIMETRIC_PROBABILITY and is_mapped
    height = _add_mapping_errors(height, float(compute_speed_per_slope(latitude)), altimetric, rng)
    offsets = torch.arange(_CELLS) - _CELLS / 2
    latitudes = convert_row_to_latitude(convert_latitude_to_row(latitude) + offsets)
    # The solver has one latitude. This keeps every row's advection at the speed that it had there.
    rate = compute_cells_per_day_per_slope(latitude) / compute_cells_per_day_per_slope(latitudes)
    height = height[_SPIN_UP_DAYS:-_SMOOTHING_DAYS] * rate[:, None]
    return xr.Dataset(
        {"adt": (DIMENSIONS, height.where(sea > 0.5, torch.nan).numpy())},
        {
            "time": pd.date_range("2000", periods=_STORED_DAYS, unit="ns"),
            "latitude": latitudes.double().numpy(),
            "longitude": offsets.double().numpy() * SPACING_DEGREES,
            "sea": (DIMENSIONS[1:], (sea > 0.5).numpy()),
        },
    )


@cache
def _load_global_map() -> tuple[xr.DataArray, np.ndarray, np.ndarray]:
    """Return the height, extended over land; the sea; each cell's weight as a patch's centre."""
    global_map = xr.load_dataset(ASSETS / "sample_global.nc").isel(time=0)
    held_out = REGIONS["kuroshio"]  # it is validated on, so no run may start from it
    east, north = global_map.longitude % 360, global_map.latitude
    inside = (east >= held_out.west) & (east <= held_out.east)
    global_map = global_map.where(~(inside & (north >= held_out.south) & (north <= held_out.north)))
    sea = global_map.adt.notnull().values
    height = np.where(sea, global_map.adt, 0.0)
    for sigma in (24, 12, 6, 6, 3, 3, 2, 2, 1, 1):
        height = np.where(sea, height, gaussian_filter(height, sigma, mode=("nearest", "wrap")))
    energy = gaussian_filter((global_map.ugos**2 + global_map.vgos**2).fillna(0).values, 12)
    usable = (gaussian_filter(sea * 1.0, 16) > 0.45) & (abs(abs(north.values) - 33) < 17)[:, None]
    probability = energy**1.5 * usable
    return global_map.adt.copy(data=height), sea * 1.0, probability / probability.sum()


def _draw_patch(rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """A latitude, and the height and the sea around it, mirrored if southern and often turned."""
    global_map, sea, probability = _load_global_map()
    row, column = divmod(rng.choice(probability.size, p=probability.ravel()), probability.shape[1])
    latitude = torch.tensor(float(global_map.latitude[row]))
    offsets = torch.arange(_CELLS) - _CELLS / 2
    north = (
        latitude.sign() * convert_row_to_latitude(convert_latitude_to_row(latitude.abs()) + offsets)
        - latitude
    )
    step = float(global_map.latitude[1] - global_map.latitude[0])
    reach = np.arange(-70, 71)  # only the patch's surroundings need a spline
    cells = np.meshgrid(north / step, offsets * SPACING_DEGREES / step, indexing="ij")
    turns = int(rng.choice([0, 0, 0, 1, 2, 3]))

    def cut_patch(field: np.ndarray, order: int) -> Tensor:
        around = field.take(row + reach, 0, mode="clip").take(column + reach, 1, mode="wrap")
        patch = map_coordinates(around, np.subtract(cells, reach[0]), order=order)
        return torch.tensor(patch).float().rot90(turns)

    return latitude.abs(), cut_patch(global_map.values, 3), cut_patch(sea, 1)


def _draw_noise(days: int, length: float, rng: np.random.Generator, stretch: float = 1) -> Tensor:
    """Independent periodic fields (day, y, x) of that Gaussian length, with RMS slope 1."""
    ky, kx = compute_wavenumbers((_CELLS, _CELLS))
    white = torch.tensor(rng.standard_normal((days, _CELLS, _CELLS), dtype=np.float32))
    field = irfft2(rfft2(white) * torch.exp(-((stretch * ky) ** 2 + kx**2) * length**2 / 2))
    return field / torch.hypot(*torch.gradient(field, dim=(1, 2))).square().mean().sqrt()


def _run_ocean(
    patch: Tensor, sea: Tensor, latitude: Tensor, days: int, rng: np.random.Generator
) -> Tensor:
    spacing = float(compute_spacing_km(latitude))
    cells_per_day = KM_PER_DAY_PER_M_S / spacing  # of 1 m/s
    cells_per_day_per_slope = float(compute_speed_per_slope(latitude)) * cells_per_day
    radius_km = 18 / math.sin(latitude.deg2rad()) * rng.uniform(0.75, 1.4)
    beta = 2 * EARTH_ROTATION * math.cos(latitude.deg2rad()) / EARTH_RADIUS
    hills = _draw_noise(1, rng.uniform(2, 6), rng)[0]
    from_edge = _CELLS / 2 - (torch.arange(_CELLS) - _CELLS / 2).abs()
    ramp = torch.sin(math.pi / 2 * (from_edge / 12).clamp(max=1)) ** 2
    inside = ramp[:, None] * ramp
    patch = (patch - apply_gaussian_blur(patch, 20)) * inside
    # Coasts and ridges hold their currents, which then feed the free jets downstream.
    ridges = _draw_noise(1, 6, rng)[0]
    ridges = (ridges / ridges.std() - rng.uniform(1, 3)).clamp(0, 1)
    relaxation_rate = (
        3 * apply_gaussian_blur(1 - sea, rng.uniform(1, 3.5)) + ridges + 0.2 * (1 - inside)
    )
    ocean = TwoLayerOcean(
        deformation_radius=radius_km / spacing,
        depth_ratio=rng.uniform(0.1, 0.3),
        beta=beta * spacing * 1e3 * 86400,
        shear=rng.uniform(-0.03, 0.06) * cells_per_day,
        drag=1 / rng.uniform(8, 50),
        external_radius=rng.uniform(6, 20),  # ridges and coasts stop basin-wide waves
        topography=hills / hills.std() * rng.uniform(0, 0.5),
        relaxation_rate=relaxation_rate.clamp(max=2) + rng.uniform(0, 0.03),
    )
    upper = patch * cells_per_day_per_slope * rng.uniform(0.9, 1.5)
    stirring = _draw_noise(days, rng.uniform(1, 2), rng) * rng.uniform(0.003, 0.025) * cells_per_day
    return (
        ocean.integrate(torch.stack([upper, upper * rng.uniform(0, 0.2)]), days, stirring)
        / cells_per_day_per_slope
    )


def _add_mapping_errors(
    height: Tensor, speed_per_metre: float, altimetric: bool, rng: np.random.Generator
) -> Tensor:
    """The heights as a product would give them."""
    if altimetric:
        cells = rng.uniform(0.7, 1.6)
        widths = (rng.uniform(0.8, 3), cells, cells)
        height = torch.tensor(gaussian_filter(height, widths, mode=("nearest", "wrap", "wrap")))
    # Slow and quick errors of mapping, and currents that the sea floor holds still.
    for lifetime, length, speed in ((4, 2.2, 0.06), (0.7, 2.0, 0.02), (None, 3.0, 0.04)):
        noise = _draw_noise(
            len(height) if lifetime else 1,
            length * rng.uniform(0.7, 1.4),
            rng,
            rng.uniform(1, 1.6),
        )
        if lifetime:
            smooth = gaussian_filter1d(noise, lifetime * rng.uniform(0.5, 1.5), axis=0, mode="wrap")
            noise = torch.tensor(smooth / smooth.std()) * noise.std()
        height = (
            height + noise * rng.uniform(0, speed if altimetric else speed / 2) / speed_per_metre
        )
    return height
