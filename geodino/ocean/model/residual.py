"""The part of the observed maps that the latent height cannot express.

It holds wind drift, divergent flow at the equator, noise, and detail finer than the latent grid.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from geodino.ocean.model.model_input import ModelInput

_BARNES_CELLS = (4.0, 2.0, 1.0, 1.0)
_COMPLETE_FRACTION = 0.95  # of the sea: a map with more has too few gaps for kriging
_MIN_CORRELATION = 0.15  # of the misfit two cells apart, for it to be interpolated
_SMOOTH_CORRELATION = 0.4  # of the misfit in adjacent cells, for a product to count as smooth
_MIN_PAIR_COUNT = 200
_KRIGING_CELLS, _SMOOTH_KRIGING_CELLS, _SMOOTHING_CELLS = 1.0, 1.3, 0.7  # Gaussian radii
_NUGGET = 0.005
_KRIGING_ITERATIONS = 20


class ResidualTerms(NamedTuple):
    """Maps on the input's cells, in m/s or m.

    Attributes:
        analysis_map: (quantity, latitude, longitude) on day 0: observed values, else the fit.
        residual: `analysis_map` minus what the latent height gives.
        mean_residual: The residual's mean over the n days observed, shrunk by n / (n + 1).
        mean_square: (latitude, longitude): the residual's mean square; NaN where never observed.
        auxiliary_height: (latitude, longitude): the input's auxiliary height on day 0, without
            gaps; NaN if it has none.
    """

    analysis_map: Tensor
    residual: Tensor
    mean_residual: Tensor
    mean_square: Tensor
    auxiliary_height: Tensor


def decompose_residual(
    model_input: ModelInput, fields: Tensor, mean_height: float
) -> ResidualTerms:
    """Split the maps into the geostrophic fit and a residual.

    Args:
        model_input: Supplies the maps.
        fields: The analysis (field, day, y, x) on the maps' days or, with no maps, on day 0.
        mean_height: What was subtracted from observed heights, in m.
    """
    height, *potential = model_input.evaluate_height(fields)
    height[:, 2] += mean_height
    geostrophic = height[:, model_input.channels]
    observed = model_input.maps if model_input.has_maps else geostrophic * torch.nan
    divergent = torch.zeros_like(geostrophic)
    if potential:
        divergent = torch.stack([potential[0][:, 1], -potential[0][:, 0]], dim=1)
    if (rows := model_input.is_unbalanced(model_input.latitude)).any():
        equatorial = (observed - geostrophic)[:, :, rows]
        steady = _interpolate_barnes(equatorial.nanmean(dim=0))
        divergent[:, :, rows] = steady + _interpolate_barnes(equatorial - steady)
    misfit = observed - geostrophic - divergent
    mean_misfit = misfit.nansum(dim=0) / (misfit.isfinite().sum(dim=0) + 1)
    fitted = geostrophic[-1] + divergent[-1] + mean_misfit
    if observed[-1, 0].isfinite().sum() < _COMPLETE_FRACTION * model_input.sea.sum():
        fitted = _refit_if_smooth(fitted, observed[-1], misfit)
    analysis_map = observed[-1].where(observed[-1].isfinite(), fitted)
    return ResidualTerms(
        analysis_map,
        analysis_map - geostrophic[-1],
        mean_misfit + divergent.sum(dim=0) / (len(observed) + 1),
        (misfit + divergent).square().nanmean(dim=(0, 1)),
        _fill_auxiliary_height(model_input.auxiliary_height, height[:, 2]),
    )


def _fill_auxiliary_height(observed: Tensor | None, fitted: Tensor) -> Tensor:
    """Fill the last day's gaps from the height that fits the velocities, which has no datum."""
    if observed is None or not len(observed):
        return fitted[-1] * torch.nan
    offset = observed - fitted
    latest = (offset.isfinite().flatten(1).any(dim=1).cumsum(dim=0)).argmax()
    datum = offset[latest].nanmean()
    filled = fitted[-1] + datum + _interpolate_barnes(offset[latest] - datum)
    return observed[-1].where(observed[-1].isfinite(), filled)


def _refit_if_smooth(fitted: Tensor, observed: Tensor, misfit: Tensor) -> Tensor:
    """Krige the misfit into the gaps of `fitted`, if the product is smooth enough.

    A misfit that is noise has no positive autocorrelation, and is left alone. A strongly
    correlated one also shows that the prior is too rough for the product, so the fit is smoothed.
    """
    is_observed = observed.isfinite()
    if not _compute_autocorrelation(misfit, 2) > _MIN_CORRELATION:
        return fitted
    radius = _KRIGING_CELLS
    if _compute_autocorrelation(misfit, 1) > _SMOOTH_CORRELATION:
        fitted, radius = _filter_cells(fitted, _SMOOTHING_CELLS), _SMOOTH_KRIGING_CELLS

    def apply_covariance(weights: np.ndarray) -> np.ndarray:
        field = torch.zeros_like(fitted).masked_scatter_(is_observed, torch.from_numpy(weights))
        return (2 * math.pi * radius**2 * _filter_cells(field, radius)).numpy()

    innovation, mask = (observed - fitted)[is_observed].numpy(), is_observed.numpy()
    covariance = LinearOperator(
        (len(innovation),) * 2, lambda w: apply_covariance(w)[mask] + _NUGGET * w, dtype=np.float32
    )
    # Stopping early only regularises the kriging.
    weights, _ = cg(covariance, innovation, maxiter=_KRIGING_ITERATIONS)
    return fitted + torch.from_numpy(apply_covariance(weights))


def _compute_autocorrelation(maps: Tensor, lag: int) -> float:
    """Return the correlation of values `lag` cells apart; NaN with too few pairs."""
    values, is_valid = maps.nan_to_num(), maps.isfinite()
    total, pair_count = (
        sum(float((axis[..., lag:] * axis[..., :-lag]).sum()) for axis in (array, array.mT))
        for array in (values, is_valid)
    )
    if pair_count < _MIN_PAIR_COUNT:
        return math.nan
    return float(total / pair_count / (values.square().sum() / is_valid.sum()))


def _filter_cells(maps: Tensor, radius_cells: float) -> Tensor:
    return torch.from_numpy(gaussian_filter(maps, radius_cells, axes=(-2, -1)))


def _interpolate_barnes(maps: Tensor) -> Tensor:
    """Fill (..., latitude, longitude) by successive Gaussian means of the remaining misfit."""
    filled = torch.zeros_like(maps)
    for cells in _BARNES_CELLS:
        terms = torch.stack([(maps - filled).nan_to_num(), maps.isfinite()])
        total, weight = _filter_cells(terms, cells)
        filled += total / (weight + 0.01)
    return filled
