"""The variational analysis of point observations: the most probable latent fields of all days."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from geodino.nn.spectral import compute_time_modes, compute_wavenumbers
from geodino.nn.variational import compute_inner_product, solve_variational
from geodino.ocean.model.latent_grid import LatentGrid, compute_speed_per_slope, compute_spline_taps

Quantity = Literal["east", "north", "height"]

DEFAULT_TOLERANCE = 1e-4
# Gaps and land converge slowest, so the preconditioner assumes this fraction of the points.
_GAP_DENSITY = 0.01
# Velocity errors become slope errors at one rate everywhere, which keeps the problem well scaled.
_SLOPE_PER_SPEED = 0.2
# For the height, then the potential: the sign, and whether it is differentiated along y and x.
_DERIVATIVES: dict[Quantity, list[tuple[int, bool, bool]]] = {
    "east": [(-1, True, False), (1, False, True)],
    "north": [(1, False, True), (1, True, False)],
    "height": [(1, False, False), (0, False, False)],
}


@dataclass(frozen=True)
class ObservationBatch:
    """Observations of one quantity, in m/s or m, at n positions.

    With `day` (n,), each position was observed once, and `value` and `error` are (n, 1). Without
    it, `value` has a column for each day of the analysis, and is NaN where unobserved.
    """

    quantity: Quantity
    latitude: Tensor
    longitude: Tensor
    value: Tensor
    error: Tensor
    day: Tensor | None = None


class ObservationOperator:
    """H: the linear map from fields (field, y, x, day) to one batch, in m or m per cell."""

    def __init__(
        self, batch: ObservationBatch, grid: LatentGrid, days: Tensor, field_count: int
    ) -> None:
        value, error = batch.value.float(), batch.error.float()
        self.is_slope = batch.quantity != "height"
        if self.is_slope:
            value = value / compute_speed_per_slope(batch.latitude).float()[:, None]
            error = error * _SLOPE_PER_SPEED
        self.value = value.nan_to_num().contiguous().numpy()
        self.precision = (value.isfinite() / error**2).contiguous().numpy()

        nodes, weights = _compute_space_taps(batch, grid, field_count)
        size = field_count * grid.row_count * grid.column_count
        if batch.day is not None:
            nodes, weights = _add_time_taps(nodes, weights, batch.day, days)
            size *= len(days)
        offsets = np.arange(len(nodes) + 1, dtype=np.int32) * nodes.shape[1]
        self._matrix = csr_array(
            (weights.numpy().ravel(), nodes.numpy().ravel(), offsets), shape=(len(nodes), size)
        )
        self._adjoint = self._matrix.T

    def apply(self, fields: Tensor) -> np.ndarray:
        return self._matrix @ fields.numpy().reshape(self._matrix.shape[1], -1)

    def apply_weighted_adjoint(self, values: np.ndarray) -> Tensor:
        """Return Hᵀ R⁻¹ `values`, flattened."""
        return torch.from_numpy(self._adjoint @ (self.precision * values)).flatten()

    def compute_cost(self, values: np.ndarray) -> float:
        """Return `values`ᵀ R⁻¹ `values`."""
        return float((self.precision * values**2).sum(dtype=float))


def interpolate_height(
    height: Tensor, grid: LatentGrid, days: Tensor, batch: ObservationBatch
) -> Tensor:
    """Return what scattered points would observe of a latent height (day, y, x), as (n, 1).

    Points outside the span of `days` take the nearest day.
    """
    operator = ObservationOperator(batch, grid, days, 1)
    values = torch.from_numpy(operator.apply(height.permute(1, 2, 0)))
    if operator.is_slope:
        values *= compute_speed_per_slope(batch.latitude).float()[:, None]
    return values


class VariationalAnalysis:
    """The analysis `fields` (field, day, y, x) in m; see `geodino.nn.variational`.

    Args:
        batches: The observations.
        grid: The latent grid.
        days: The days to analyse, relative to the start, in ascending order.
        variance: The prior's variance, (field, time mode, y, x // 2 + 1).
        tolerance: The solver's.
        amplitude: Multiplies the prior's standard deviation; broadcastable to (y, x, day).
    """

    def __init__(
        self,
        batches: Sequence[ObservationBatch],
        grid: LatentGrid,
        days: Tensor,
        variance: Tensor,
        tolerance: float = DEFAULT_TOLERANCE,
        amplitude: Tensor | None = None,
    ) -> None:
        self._grid, self._days, self._variance = grid, days, variance
        self._tolerance, self._amplitude = tolerance, amplitude
        self._std = variance.detach().sqrt()
        self._modes = compute_time_modes(days).float()
        self._operators = [self._build_operator(batch) for batch in batches]
        self._preconditioner = 1 / (1 + _GAP_DENSITY * self._std**2 * self._average_precision())
        self._cost = sum(h.compute_cost(h.value) for h in self._operators)
        self._control = self._solve([h.apply_weighted_adjoint(h.value) for h in self._operators])
        self.fields = self._apply_prior_sqrt(self._control).permute(0, 3, 1, 2)

    def compute_holdout_loss(self, holdout: Sequence[ObservationBatch]) -> Tensor:
        """Return the log of the weighted squared error at other points.

        It is differentiable in the prior's variance. The gradient is that of the exact minimiser,
        which takes one more solve.
        """
        fields = self.fields.permute(0, 2, 3, 1)
        errors = [(h, h.apply(fields) - h.value) for h in map(self._build_operator, holdout)]
        self._cost = sum(h.compute_cost(error) for h, error in errors)
        adjoint = self._solve([h.apply_weighted_adjoint(error) for h, error in errors])
        log_variance = self._variance.clamp(min=torch.finfo(torch.float32).tiny).log()
        slope = 2 * compute_inner_product(adjoint * log_variance, self._control) / self._cost
        return np.log(self._cost) + slope - slope.detach()

    def _build_operator(self, batch: ObservationBatch) -> ObservationOperator:
        return ObservationOperator(batch, self._grid, self._days, len(self._std))

    def _apply_prior_sqrt(self, control: Tensor) -> Tensor:
        by_mode = torch.fft.irfft2(control * self._std, s=self._grid.shape, norm="ortho")
        by_day = (by_mode.flatten(2).mT @ self._modes.T).unflatten(1, self._grid.shape)
        return by_day if self._amplitude is None else by_day * self._amplitude

    def _apply_prior_sqrt_adjoint(self, terms: list[Tensor]) -> Tensor:
        by_day = sum(terms[1:], terms[0]).view(len(self._std), *self._grid.shape, -1)
        if self._amplitude is not None:
            by_day = by_day * self._amplitude
        by_mode = (self._modes.T @ by_day.flatten(1, 2).mT).unflatten(2, self._grid.shape)
        return torch.fft.rfft2(by_mode, norm="ortho").mul_(self._std)

    def _average_precision(self) -> Tensor:
        """Return the diagonal of Hᵀ R⁻¹ H by wavenumber, if the points were spread evenly."""
        ky, kx = compute_wavenumbers(self._grid.shape)
        spline = (torch.sinc(ky / (2 * torch.pi)) * torch.sinc(kx / (2 * torch.pi))) ** 8
        total = sum(
            float(h.precision.sum()) * ((ky**2 + kx**2) / 2 if h.is_slope else 1)
            for h in self._operators
        )
        return spline * total / (self._grid.row_count * self._grid.column_count * len(self._days))

    def _solve(self, terms: list[Tensor]) -> Tensor:
        def apply_observation_hessian(control: Tensor) -> Tensor:
            fields = self._apply_prior_sqrt(control)
            return self._apply_prior_sqrt_adjoint(
                [h.apply_weighted_adjoint(h.apply(fields)) for h in self._operators]
            )

        return solve_variational(
            apply_observation_hessian,
            self._apply_prior_sqrt_adjoint(terms),
            self._preconditioner,
            self._cost,
            self._tolerance,
        )


def _compute_space_taps(
    batch: ObservationBatch, grid: LatentGrid, field_count: int
) -> tuple[Tensor, Tensor]:
    row, column = grid.locate_points(batch.latitude, batch.longitude)
    nodes, weights = [], []
    for field, (sign, slope_y, slope_x) in enumerate(_DERIVATIVES[batch.quantity][:field_count]):
        y, along_y = compute_spline_taps(row, slope_y)
        x, along_x = compute_spline_taps(column, slope_x)
        first_nodes = (field * grid.row_count + y) * grid.column_count
        nodes.append((first_nodes[:, :, None] + x[:, None]).flatten(1))
        weights.append((sign * along_y[:, :, None] * along_x[:, None]).flatten(1))
    return torch.cat(nodes, dim=1), torch.cat(weights, dim=1)


def _add_time_taps(
    nodes: Tensor, weights: Tensor, day: Tensor, days: Tensor
) -> tuple[Tensor, Tensor]:
    """Interpolate each point linearly between the days before and after it."""
    position = torch.from_numpy(np.interp(day, days, np.arange(len(days))))[:, None]
    before, after = position.floor().int(), position.ceil().int()
    fraction = (position - before).float()
    return (
        torch.cat([nodes * len(days) + before, nodes * len(days) + after], dim=1),
        torch.cat([weights * (1 - fraction), weights * fraction], dim=1),
    )
