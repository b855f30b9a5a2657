"""Ensemble members: random eddies that drift with the forecast flow, at its predicted error.

The random numbers belong to positions on the global lattice, so overlapping tiles draw the same
eddies, and blending them loses no spread.
"""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor

from geodino.nn.spectral import apply_gaussian_blur
from geodino.ocean.model.latent_grid import (
    SPACING_DEGREES,
    LatentGrid,
    compute_cells_per_day_per_slope,
    compute_speed_per_slope,
    shift_field,
)
from geodino.ocean.model.state import InitialState

_BLOCK_CELLS = 40  # divides the lattice's circumference
_EDDY_CELLS = 1.9  # the Gaussian radius of each day's new eddies
_DAILY_FORCING = 0.55  # their amplitude, over that of the eddies already there
_STEERING_CELLS = 3.0
_STEERING_FRACTION = 0.25  # of the smoothed surface flow: eddies are deep, and drift slower
_NORMALISATION_CELLS = 8.0
_RMS_ERROR_PER_STD = 1.05  # errors have heavier tails than a Gaussian


def generate_perturbations(
    state: InitialState, grid: LatentGrid, change: Tensor, std: Tensor, count: int, key: list[int]
) -> Tensor:
    """Draw perturbations of the latent height, in pairs of opposite sign.

    Args:
        state: A batch of one.
        grid: Where `state` lies on the lattice.
        change: (lead, y, x): the forecast's height minus that of `state`, in m.
        std: (lead, y, x): the predicted error of a velocity component, in m/s.
        count: The number of members.
        key: Non-negative integers that seed the draws.

    Returns:
        (member, lead, y, x) in m.
    """
    latitude, pair_count = state.latitude[0, 0], math.ceil(count / 2)
    steering = apply_gaussian_blur(state.height[0, -1] + change, _STEERING_CELLS)
    slope_y, slope_x = torch.gradient(steering, dim=(1, 2))
    speed = _STEERING_FRACTION * compute_cells_per_day_per_slope(latitude)
    weight = state.compute_geostrophic_weight()[0, 0] * state.sea[0, 0]
    drift = torch.stack([-slope_y, slope_x], dim=1) * speed * weight
    amplitude = (
        _RMS_ERROR_PER_STD * apply_gaussian_blur(std, 1.0) / compute_speed_per_slope(latitude)
    )

    eddies = torch.zeros(pair_count, *grid.shape)
    perturbations = torch.empty(count, *change.shape)
    for lead in range(len(change)):
        noise = apply_gaussian_blur(_draw_noise(grid, pair_count, [*key, lead]), _EDDY_CELLS)
        eddies = shift_field(eddies[None], drift[lead][None])[0]
        eddies = _normalise_slope(eddies + _DAILY_FORCING * _normalise_slope(noise))
        perturbations[0::2, lead] = eddies * amplitude[lead]
        perturbations[1::2, lead] = -eddies[: count // 2] * amplitude[lead]
    return perturbations


def _normalise_slope(fields: Tensor) -> Tensor:
    """Scale (member, y, x) to a local RMS slope of 1 along each axis, over all members."""
    slope_y, slope_x = torch.gradient(fields, dim=(1, 2))
    variance = (slope_y.square() + slope_x.square()).mean(dim=0) / 2
    return fields * apply_gaussian_blur(variance, _NORMALISATION_CELLS).rsqrt()


def _draw_noise(grid: LatentGrid, count: int, key: list[int]) -> Tensor:
    """Return white noise (count, y, x) that depends only on `key` and the lattice position."""
    circumference = round(360 / SPACING_DEGREES) // _BLOCK_CELLS
    (first_row, y), (first_column, x) = (
        divmod(index, _BLOCK_CELLS) for index in (grid.first_row, grid.first_column)
    )
    blocks = [math.ceil(end / _BLOCK_CELLS) for end in (y + grid.row_count, x + grid.column_count)]
    noise = np.empty((count, blocks[0], _BLOCK_CELLS, blocks[1], _BLOCK_CELLS), np.float32)
    for row, column in product(*map(range, blocks)):
        position = (first_row + row) % circumference, (first_column + column) % circumference
        noise[:, row, :, column] = np.random.default_rng([*key, *position]).standard_normal(
            (count, _BLOCK_CELLS, _BLOCK_CELLS), np.float32
        )
    covering = torch.from_numpy(noise).flatten(3, 4).flatten(1, 2)
    return covering[:, y : y + grid.row_count, x : x + grid.column_count]
