"""The encoder: from observations to the latent state that the dynamics start from.

Maps are analysed alone, on their own days. Points among maps then correct the forecast from those
maps, by as much as its predicted error allows, so adding points cannot spoil what the maps say.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from scipy.ndimage import binary_dilation, distance_transform_edt
from torch import Tensor, nn

from geodino.geo.variables import TOTAL
from geodino.nn.spectral import apply_gaussian_blur
from geodino.ocean.model.analysis import (
    DEFAULT_TOLERANCE,
    ObservationBatch,
    VariationalAnalysis,
    interpolate_height,
)
from geodino.ocean.model.latent_grid import LatentGrid, compute_spacing_km, compute_speed_per_slope
from geodino.ocean.model.model_input import ModelInput, interpolate_bilinear
from geodino.ocean.model.prior import Prior
from geodino.ocean.model.residual import ResidualTerms, decompose_residual
from geodino.ocean.model.state import LATENT_DAYS, InitialState
from geodino.runtime.paths import ASSETS

MAX_OBSERVATION_DISTANCE_KM = 300.0  # sea farther than this from every observation is not forecast
_FULL_WEIGHT_ERROR = 0.03  # a point with this error, in m or m/s, counts as one observation
_COVERAGE_LIFETIMES_DAYS = (3.0, 14.0)
_POINTS_PER_COVERED_NODE = 3.0
_MAX_GAP_DAYS = 7  # maps before a longer gap still fill holes, but give no trend
_NEIGHBOURHOOD_CELLS = 4.0
_REGION_CELLS = 12.0
# Gaps converge slowest, and fewer maps leave more of them, so the solver's tolerance falls with
# the start day's least coverage and with the number of maps.
_MAX_TOLERANCE, _MIN_TOLERANCE = 4e-3, 2e-5
_POINTS_PRIOR_SLOPE = 0.017  # the RMS slope of the bundled prior for points, in m per cell


@dataclass(frozen=True)
class Encoding:
    """The encoder's output for one hemisphere of a window.

    Attributes:
        state: A batch of one, at the input's day 0.
        mean_height: In m; subtracted from observed heights, since the prior has zero mean.
        residual: What the latent height cannot express, for the decoder.
    """

    model_input: ModelInput
    analysis: VariationalAnalysis
    state: InitialState
    mean_height: float
    residual: ResidualTerms

    def compute_valid_mask(self) -> Tensor:
        """Return (latitude, longitude): the sea near an observation, by a path over sea."""
        model_input, grid = self.model_input, self.model_input.grid
        row, column = model_input.maps.isfinite().flatten(0, 1).any(dim=0).nonzero().T
        observed = compute_point_coverage(model_input.points, grid)[1] > 0
        nodes = grid.find_nearest_nodes(model_input.latitude[row], model_input.longitude[column])
        observed.view(-1)[nodes] = True
        max_cells = MAX_OBSERVATION_DISTANCE_KM / compute_spacing_km(grid.latitude)[:, None]
        # Steps along the axes make a diagonal path longer by up to √2.
        step_count = int(1.5 * max_cells.max())
        connected = binary_dilation(observed, iterations=step_count, mask=self.state.sea[0, 0] > 0)
        reached = connected & (distance_transform_edt(~observed) <= max_cells.numpy())
        return model_input.sea & (model_input.regrid_to_input(torch.tensor(reached)) > 0)


class Encoder(nn.Module):
    """A variational analysis, under a learned prior for each kind of input."""

    def __init__(self) -> None:
        super().__init__()
        self.priors = nn.ModuleDict(
            {name: Prior(name == "total") for name in ("geostrophic", "total", "height", "points")}
        )

    def forward(self, model_input: ModelInput) -> Encoding:
        """Analyse the maps of `model_input` or, if it has none, its points."""
        grid, has_maps = model_input.grid, model_input.has_maps
        batches = model_input.extract_cells(model_input.maps) if has_maps else model_input.points
        heights = [batch.value.flatten() for batch in batches if batch.quantity == "height"]
        mean_height = float(torch.cat(heights).nanmean()) if heights else 0.0
        if has_maps:
            days, tolerance, amplitude = model_input.map_days, _choose_tolerance(model_input), None
        else:
            times = torch.cat([torch.zeros(1), *(b.day for b in batches if b.day is not None)])
            days = torch.cat([times.floor(), times.ceil()]).unique()
            tolerance, amplitude = DEFAULT_TOLERANCE, _estimate_amplitude(batches, grid)
        variance = self.priors[model_input.prior_name](grid.shape, days)
        batches = subtract_height(batches, mean_height)
        analysis = VariationalAnalysis(batches, grid, days, variance, tolerance, amplitude)
        fields = analysis.fields if has_maps else analysis.fields[:, days == 0]
        residual = decompose_residual(model_input, fields, mean_height)
        state = _build_state(model_input, analysis.fields[0], days, residual)
        return Encoding(model_input, analysis, state, mean_height, residual)

    def analyse_increment(self, model_input: ModelInput, height: Tensor, std: Tensor) -> Tensor:
        """Analyse the points' departures from a background.

        Args:
            model_input: Supplies the points.
            height: The background, (LATENT_DAYS + 1, y, x) in m, up to the day after the start.
            std: Its velocity error in m/s, with the same shape.

        Returns:
            The increment of `height`, in m.
        """
        grid = model_input.grid
        days = torch.arange(1.0 - LATENT_DAYS, 2) + model_input.lag_days
        innovations = []
        for batch in model_input.points:
            assert batch.day is not None
            innovation = batch.value - interpolate_height(height, grid, days, batch)
            batch = replace(batch, value=innovation.where(batch.day[:, None] >= days[0], torch.nan))
            if batch.quantity == "height":  # the two datums can differ, and velocities have none
                nodes = grid.find_nearest_nodes(batch.latitude, batch.longitude)
                offset = _average_locally(batch.value[:, 0], nodes, grid).flatten()[nodes]
                batch = replace(batch, value=batch.value - offset[:, None])
            innovations.append(batch)
        prior_speed = _POINTS_PRIOR_SLOPE * compute_speed_per_slope(grid.latitude).float()[:, None]
        amplitude = apply_gaussian_blur(std / prior_speed, _NEIGHBOURHOOD_CELLS).permute(1, 2, 0)
        variance = self.priors["points"](grid.shape, days)
        return VariationalAnalysis(innovations, grid, days, variance, amplitude=amplitude).fields[0]


def subtract_height(batches: Sequence[ObservationBatch], height: float) -> list[ObservationBatch]:
    """Subtract `height`, in m, from the observed heights."""
    return [replace(b, value=b.value - height) if b.quantity == "height" else b for b in batches]


def compute_point_coverage(batches: Sequence[ObservationBatch], grid: LatentGrid) -> Tensor:
    """Return (2, y, x) in [0, 1): how well each node was observed recently, and in all."""
    weight = torch.zeros(2, grid.row_count * grid.column_count)
    for batch in batches:
        assert batch.day is not None
        decay = torch.exp(batch.day.clamp(max=0) / torch.tensor(_COVERAGE_LIFETIMES_DAYS)[:, None])
        accuracy = (_FULL_WEIGHT_ERROR / batch.error[:, 0]).clamp(max=1)
        nodes = grid.find_nearest_nodes(batch.latitude, batch.longitude)
        weight.index_add_(1, nodes, decay * accuracy)
    return torch.tanh(weight / _POINTS_PER_COVERED_NODE).view(2, *grid.shape)


def _choose_tolerance(model_input: ModelInput) -> float:
    observed = model_input.maps[:, 0].isfinite()
    masks = torch.stack([observed[-1], model_input.sea]).float()
    count, sea_count = apply_gaussian_blur(masks, _NEIGHBOURHOOD_CELLS)
    coverage = float((count / sea_count)[observed.any(dim=0)].min())
    return max(_MAX_TOLERANCE * coverage * (len(observed) / LATENT_DAYS) ** 2, _MIN_TOLERANCE)


def _average_locally(values: Tensor, nodes: Tensor, grid: LatentGrid) -> Tensor:
    """Return the Gaussian mean (y, x) of the finite `values` at `nodes`; 0 far from all."""
    terms = torch.stack([values.nan_to_num(), values.isfinite()])
    sums = torch.zeros(2, grid.row_count * grid.column_count).index_add_(1, nodes, terms)
    total, count = apply_gaussian_blur(sums.view(2, *grid.shape), _REGION_CELLS)
    return total / (count + 0.05 / (2 * torch.pi * _REGION_CELLS**2))


def _estimate_amplitude(batches: Sequence[ObservationBatch], grid: LatentGrid) -> Tensor | None:
    """Raise the prior's amplitude (y, x, 1) to that of the observed velocities, if any."""
    velocities = [batch for batch in batches if batch.quantity != "height"]
    if not velocities:
        return None
    slopes = torch.cat([b.value[:, 0] / compute_speed_per_slope(b.latitude) for b in velocities])
    nodes = torch.cat([grid.find_nearest_nodes(b.latitude, b.longitude) for b in velocities])
    variance = _average_locally(slopes.float() ** 2, nodes, grid)
    return (1 + variance / _POINTS_PRIOR_SLOPE**2).sqrt()[..., None]


def _build_state(
    model_input: ModelInput, height: Tensor, days: Tensor, residual: ResidualTerms
) -> InitialState:
    grid, latent_days = model_input.grid, torch.arange(1.0 - LATENT_DAYS, 1)
    first = max((i + 1 for i in (days.diff() > _MAX_GAP_DAYS).nonzero()[:, 0].tolist()), default=0)
    height, days = height[first:], days[first:]
    weights = np.stack([np.interp(latent_days, days, unit) for unit in np.eye(len(days))], axis=1)
    observed = torch.zeros(LATENT_DAYS, *model_input.sea.shape)
    recent = model_input.map_days >= latent_days[0]
    indices = (model_input.map_days[recent] - latent_days[0]).long()
    observed[indices] = model_input.maps[recent, 0].isfinite().float()
    product = torch.zeros(3, *grid.shape)
    product[0] = model_input.variables.east == "ugosa"
    product[1] = model_input.has_maps and model_input.variables == TOTAL
    if not model_input.has_maps:
        product[2] = _interpolate_climatology(grid, model_input.sign)
    points = [] if model_input.has_maps else model_input.points
    state = InitialState(
        height=torch.tensordot(torch.tensor(weights).float(), height, dims=1),
        map_coverage=model_input.regrid_to_latent(observed),
        point_coverage=compute_point_coverage(points, grid),
        map_detail=_describe_maps(model_input, residual.mean_square),
        product=product,
        sea=model_input.regrid_to_latent(model_input.sea[None], extend=True),  # no coast at edges
        latitude=grid.latitude.float()[None, :, None],
        tendency_mask=(latent_days[:-1] >= days[0]).float()[:, None, None],
    )
    return InitialState(*(tensor[None] for tensor in state))


def _describe_maps(model_input: ModelInput, mean_square: Tensor) -> Tensor:
    grid = model_input.grid
    terms = torch.stack([mean_square.nan_to_num(), mean_square.isfinite()])
    total, count = apply_gaussian_blur(model_input.regrid_to_latent(terms), _NEIGHBOURHOOD_CELLS)
    speed = (total / (count + 1e-3)).sqrt()
    if model_input.variables.height:
        speed = speed * compute_speed_per_slope(grid.latitude).float()[:, None]
    nodes = grid.find_nearest_nodes(model_input.latitude[:, None], model_input.longitude)
    cells = torch.bincount(nodes.flatten(), minlength=speed.numel()).view_as(speed)
    cells_per_node = apply_gaussian_blur(cells * float(model_input.has_maps), _NEIGHBOURHOOD_CELLS)
    return torch.stack([speed, cells_per_node])


@cache
def _load_climatology() -> Tensor:
    """Return the RMS speed in m/s on whole degrees, from 90°S to 90°N and 0° to 360°."""
    return torch.tensor(np.load(ASSETS / "rms_speed.npz")["speed"]).float()


def _interpolate_climatology(grid: LatentGrid, sign: int) -> Tensor:
    return interpolate_bilinear(
        _load_climatology(), sign * grid.latitude + 90, grid.longitude % 360
    )
