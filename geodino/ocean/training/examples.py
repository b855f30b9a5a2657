"""Training examples: the encoder's real output, with what happened next."""

from typing import NamedTuple

import numpy as np
import torch
import xarray as xr
from torch import Tensor
from torch.nn import functional as F

from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.ocean.model.analysis import interpolate_height
from geodino.ocean.model.encoder import Encoding, subtract_height
from geodino.ocean.model.latent_grid import PADDING_CELLS
from geodino.ocean.model.model import OceanModel
from geodino.ocean.model.model_input import QUANTITIES, ModelInput
from geodino.ocean.model.state import HORIZON_DAYS, InitialState
from geodino.ocean.training.windows import WindowPair

CROP_CELLS = 64
_SCORED_COUNT = 44  # of a crop's rows, and of its columns


class Example(NamedTuple):
    """A batch of states, and the truth on the product of r rows and c columns.

    Attributes:
        rows: (batch, r): fractional positions on the latent grid.
        columns: (batch, c).
        target: (batch, lead 0.., 3, r, c): the eastward and northward velocity and the height
            that the truth has beyond a forecast whose latent height does not change. NaN where
            unknown.
        persistence_mse: (batch, lead 0.., 3): the error of holding the full start map fixed.
    """

    state: InitialState
    rows: Tensor
    columns: Tensor
    target: Tensor
    persistence_mse: Tensor

    def to(self, device: torch.device) -> "Example":
        return Example._make(item.to(device) for item in self)


@torch.no_grad()
def build_example(model: OceanModel, pair: WindowPair) -> Example | None:
    """Encode the past, as a batch of one; None if it or the future is empty."""
    past, future = pair
    if not past.sea.any() or min(past.sea.shape) < 2:
        return None
    model_input = ModelInput(past, 1 if past.latitude.values.mean() >= 0 else -1)
    if not model_input.is_observed or model_input.lag_days:
        return None
    encoding = model.encoder(model_input)
    if model_input.variables.observed[0] in future:
        tensors = _compare_with_maps(model, encoding, future)
    else:
        tensors = _compare_with_points(encoding, future)
    example = Example(encoding.state, *(tensor.float()[None] for tensor in tensors))
    return example if example.target[:, 1:].isfinite().any() else None


def _compare_with_maps(model: OceanModel, encoding: Encoding, future: xr.Dataset) -> list[Tensor]:
    model_input = encoding.model_input
    unchanged = model.decoder(encoding, torch.zeros(HORIZON_DAYS + 1, *model_input.grid.shape))
    truth = model_input.stack_maps(add_geostrophic_velocities(future).reindex(time=unchanged.time))
    target = truth - model_input.stack_maps(unchanged)
    if model_input.has_maps:  # on the start day, only the withheld cells have an error
        target[0].masked_fill_(model_input.maps[-1, 0].isfinite(), torch.nan)
    persistence_mse = (truth - truth[0]).square().nanmean(dim=(2, 3))
    return [model_input.rows, model_input.columns, target, persistence_mse]


def _compare_with_points(encoding: Encoding, future: xr.Dataset) -> list[Tensor]:
    """Each point counts at its nearest node and lead; persistence is that of the analysis."""
    grid, height = encoding.model_input.grid, encoding.state.height[0, -1:]
    sums = torch.zeros(2, 3, HORIZON_DAYS + 2, grid.row_count * grid.column_count)
    for batch in subtract_height(encoding.model_input.extract_points(future), encoding.mean_height):
        assert batch.day is not None
        index = batch.day.round().long(), grid.find_nearest_nodes(batch.latitude, batch.longitude)
        error = batch.value - interpolate_height(height, grid, torch.zeros(1), batch)
        total, count = sums[:, QUANTITIES.index(batch.quantity)]
        total.index_put_(index, error[:, 0], accumulate=True)
        count.index_put_(index, torch.tensor(1.0), accumulate=True)
    target = (sums[0] / sums[1])[:, :-1].transpose(0, 1).unflatten(2, grid.shape)
    return [*map(torch.arange, grid.shape), target, target.square().nanmean(dim=(2, 3))]


def crop_example(example: Example, rng: np.random.Generator) -> Example:
    """Return a random square of `CROP_CELLS`, mirrored north to south half of the time."""
    state, rows, columns, target, persistence_mse = example
    is_scored = target[0, 1:].isfinite().flatten(0, 1).any(dim=0)
    slices, positions = [], []
    for axis, (position, size) in enumerate(zip((rows, columns), state.sea.shape[2:], strict=True)):
        has_truth = is_scored.any(dim=1 - axis)
        centre = int(rng.choice(position[0, has_truth].numpy()))
        first = min(max(centre - CROP_CELLS // 2, 0), max(size - CROP_CELLS, 0))
        # Flow enters a crop through its edges unseen, so they are not scored.
        inside = (
            position[0] - first - (CROP_CELLS - 1) / 2
        ).abs() <= CROP_CELLS / 2 - PADDING_CELLS
        candidates = inside.nonzero()[:, 0].numpy() if inside.any() else [0]
        chosen = torch.tensor(np.resize(rng.permutation(candidates), _SCORED_COUNT))
        target = target.index_select(3 + axis, chosen)
        slices.append(slice(first, first + CROP_CELLS))
        positions.append(position[:, chosen] - first)

    def crop_field(field: Tensor) -> Tensor:
        row_size, column_size = (CROP_CELLS if size > 1 else 1 for size in field.shape[2:])
        field = field[..., slices[0] if row_size > 1 else slice(1), :]
        field = field[..., slices[1] if column_size > 1 else slice(1)]
        padding = 0, column_size - field.shape[3], 0, row_size - field.shape[2]
        return F.pad(field, padding, "replicate") if any(padding) else field

    state, (rows, columns) = InitialState(*map(crop_field, state)), positions
    if rng.random() < 0.5:
        state, rows = state.mirror_latitude(), CROP_CELLS - 1 - rows
        target = target * torch.tensor([1, -1, -1])[:, None, None]
    return Example(state, rows, columns, target, persistence_mse)


def concatenate_examples(examples: list[Example]) -> Example:
    states, *others = zip(*examples, strict=True)
    return Example(
        InitialState(*map(torch.cat, zip(*states, strict=True))), *map(torch.cat, others)
    )
