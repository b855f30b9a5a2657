"""Fields on a grid, from a Dataset to the tensors on which field models train and are scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from geodino.errors import GeoDinoError
from geodino.fields.model.model import FieldGrid
from geodino.fields.model.spec import FieldSpec
from geodino.fields.variables import get_field_names, select_fields

MAX_GIGABYTES = 16
_UNDERSHOOT_TOLERANCE = 1e-4  # of the maximum: a solver's concentrations can dip below zero


@dataclass(frozen=True)
class Frames:
    """The runs of a data set, in its own units.

    Attributes:
        splits: The runs (time, channel, y, x) of each split.
        variables: The name of each channel.
        grid: The coordinates and the time step, which all runs share.
        spec: The sizes of a model of this data.
        invalid_cell_mask: (channel, y, x). Cells that are NaN throughout, and hold a mean here.
    """

    splits: dict[str, list[Tensor]]
    variables: list[str]
    grid: FieldGrid
    spec: FieldSpec
    invalid_cell_mask: Tensor

    def get_windows(self, split: str, steps: int, stride: int) -> list[Tensor]:
        """Return views of a history and `steps` more frames, which start `stride` frames apart."""
        length = self.spec.history + steps
        return [
            run[start : start + length]
            for run in self.splits[split]
            for start in range(0, len(run) - length + 1, stride)
        ]


def is_non_negative(values: Tensor) -> bool:
    """Whether no finite value is negative, beyond a solver's undershoot."""
    low, high = values.nan_to_num(0, 0, 0).aminmax()
    return bool(low >= -_UNDERSHOOT_TOLERANCE * high)


def stack_fields(dataset: xr.Dataset, variables: Sequence[str]) -> tuple[Tensor, FieldGrid]:
    """Load fields into one tensor.

    Args:
        dataset: Fields on time, two spatial dimensions and optionally trajectory, in any order.
        variables: The field of each channel.

    Returns:
        Float32 (trajectory, time, channel, y, x), and its grid.
    """
    fields = select_fields(dataset, variables)
    if fields.nbytes > MAX_GIGABYTES * 1e9:
        raise GeoDinoError(f"The fields take over {MAX_GIGABYTES} GB; select fewer runs or frames.")
    values = np.stack([fields[name].values for name in variables], axis=2, dtype=np.float32)
    y_dim, x_dim = map(str, fields[variables[0]].dims[2:])
    y, x = (fields[dim].values.astype(float).tolist() for dim in (y_dim, x_dim))
    interval = float(np.median(np.diff(fields.time))) if fields.time.size > 1 else 0.0
    return torch.from_numpy(values), FieldGrid((y_dim, x_dim), (y, x), interval)


def collect_frames(
    datasets: Sequence[xr.Dataset],
    variables: Sequence[str] = (),
    history: int = 1,
    horizon: int = 1,
) -> Frames:
    """Group the runs of Datasets by their `split` coordinate, which defaults to "train".

    Args:
        datasets: Fields on one grid and time step.
        variables: The field of each channel. By default, all those of the first Dataset.
        history: The frames of a model's input.
        horizon: The frames that one call of a model predicts.

    Returns:
        The runs, in memory.
    """
    variables = list(variables) or get_field_names(datasets[0])
    splits: dict[str, list[Tensor]] = {}
    grids = []
    for index, dataset in enumerate(datasets):
        runs, grid = stack_fields(dataset, variables)
        grids.append(grid)
        if not grids[0].is_equivalent(grid):
            raise GeoDinoError(
                f"Inputs 1 and {index + 1} differ in their grids or time steps "
                f"({grids[0].interval:g} and {grid.interval:g}); train on one grid and time step."
            )
        names = dataset["split"].values if "split" in dataset.coords else "train"
        for name, run in zip(np.broadcast_to(names, len(runs)), runs, strict=True):
            splits.setdefault(str(name), []).append(run)

    all_runs = [run for runs in splits.values() for run in runs]
    mask = torch.stack([run.isnan().all(0) for run in all_runs]).all(0)
    for index, run in enumerate(all_runs):
        gap_counts = (~run.isfinite() & (~mask | mask.all(dim=(1, 2), keepdim=True))).sum((0, 2, 3))
        if gap_counts.any():
            raise GeoDinoError(
                f"{variables[gap_counts.argmax()]!r} has {gap_counts.max()} non-finite values "
                f"outside the static mask in run {index}; training needs the same mask throughout."
            )
        if mask.any():
            run.copy_(run.where(~mask, run[:1].nanmean(dim=(2, 3), keepdim=True)))
    channel_count, row_count, column_count = mask.shape
    periodic = bool(datasets[0].attrs.get("periodic", 0))
    spec = FieldSpec((row_count, column_count), channel_count, history, horizon, periodic)
    return Frames(splits, variables, grids[0], spec, mask)
