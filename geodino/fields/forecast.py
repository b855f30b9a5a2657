"""Forecasts of simulated flows and FDS fires, from a Dataset to a Dataset."""

from pathlib import Path

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from geodino.errors import GeoDinoError
from geodino.fields.frames import MAX_GIGABYTES, is_non_negative, stack_fields
from geodino.fields.metrics import make_predictor
from geodino.fields.model.model import WEIGHTS_SCHEMA, FieldGrid, FieldModel, load_field_model
from geodino.fields.variables import get_field_names
from geodino.geo.sampling import SAMPLINGS, check_sampling
from geodino.nn.device import select_device
from geodino.nn.weights import hash_weights
from geodino.runtime.formats import FIELD_FORECAST

_BYTES_PER_VALUE = 4
_TIME_TOLERANCE = 1e-3  # of the time step


def forecast_fields(
    dataset: xr.Dataset,
    model_path: str | Path | None,
    steps: int,
    density: float = 1.0,
    sampling: str = "random",
    seed: int = 0,
    device: str = "auto",
) -> xr.Dataset:
    """Forecast fields from their last frames.

    Args:
        dataset: Fields on the model's grid and time step, with NaN for gaps; or FDS devices.
        model_path: Weights from `geodino train`.
        steps: The frames to forecast.
        density: The fraction of the cells or devices to use, in (0, 1].
        sampling: "random" or "fixed" for cells, or "sensors" for devices.
        seed: Of the sampling, and of the noise of diffusion models.
        device: Where the model runs.

    Returns:
        The analysis of the last frame, then `steps` frames, in the input's units. A field that is
        negative neither in the training data nor in the input, such as soot, stays non-negative.
    """
    if model_path is None:
        raise GeoDinoError("The bundled model is the ocean's; give model= from `geodino train`.")
    model = load_field_model(model_path)
    grid = model.grid
    assert grid is not None
    runs = dataset.sizes.get("trajectory", 1)
    if (
        not 0
        <= _BYTES_PER_VALUE * steps * runs * model.invalid_cell_mask.numel()
        <= MAX_GIGABYTES * 1e9
    ):
        raise GeoDinoError(
            f"Cannot forecast {steps} frames; ask for 0 to {MAX_GIGABYTES} GB of them."
        )
    if sampling == "sensors" or ("device_value" in dataset and not get_field_names(dataset)):
        sampling = "sensors"
        check_sampling(density)
        start, history, observations = _analyse_sensors(dataset, model, grid, density, seed)
    else:
        start, history, observations = _analyse_cells(dataset, model, grid, density, sampling, seed)

    predict = make_predictor(model.to(select_device(device)), seed)
    frames = history[:, -1:]
    if steps:
        frames = torch.cat([frames, torch.cat([predict(run[None], steps) for run in history])], 1)
    if not (is_finite := frames.isfinite().all(dim=(0, 2, 3, 4))).all():
        raise GeoDinoError(
            f"The forecast diverged at step {int(is_finite.int().argmin())}; ask for fewer steps, "
            "or train the model for longer."
        )
    for channel, name in enumerate(model.variables):
        if name in model.non_negative and is_non_negative(observations[channel]):
            frames[:, :, channel].clamp_(min=0)
    frames = frames.masked_fill(model.invalid_cell_mask.cpu(), torch.nan)

    period = np.arange(steps + 1) * grid.interval
    dims = ("trajectory", "time", *grid.dims)
    result = xr.Dataset(
        {
            name: (
                dims,
                frames[:, :, channel].numpy(),
                dataset[name].attrs if name in dataset else {},
            )
            for channel, name in enumerate(model.variables)
        },
        coords={
            "time": start + period,
            "forecast_period": ("time", period),
            "forecast_reference_time": start,
            **dict(zip(grid.dims, grid.coordinates, strict=True)),
        },
        attrs={
            "periodic": int(model.spec.periodic),
            "density": density,
            "sampling": sampling,
            "seed": seed,
            "time_step": grid.interval,
            **{name: dataset.attrs[name] for name in {"plane"} & set(dataset.attrs)},
            "model": hash_weights(model, WEIGHTS_SCHEMA),
            **FIELD_FORECAST.attributes,
        },
    )
    for name in {"time", *grid.dims} & set(dataset.coords):
        result[name].attrs = dataset[name].attrs
    result = result if "trajectory" in dataset.dims else result.isel(trajectory=0)
    trajectory_coords = {k: v for k, v in dataset.coords.items() if set(v.dims) <= {"trajectory"}}
    result = result.assign_coords(
        {k: v for k, v in trajectory_coords.items() if k not in result.coords}
    )
    result.encoding["input_paths"] = dataset.encoding.get(
        "input_paths", [dataset.encoding.get("source")]
    )
    return result


def select_until(dataset: xr.Dataset, time: float) -> xr.Dataset:
    """Return the frames up to the one nearest to `time`, which must lie within their range."""
    dim = "time" if "time" in dataset.dims else "device_time"
    times = np.sort(dataset[dim].values)
    margin = np.diff(times).max(initial=0) / 2
    if not times[0] - margin <= time <= times[-1] + margin:
        raise GeoDinoError(f"The start time is {time:g}; choose {times[0]:g} to {times[-1]:g}.")
    return dataset.isel({dim: dataset[dim].values <= times[np.abs(times - time).argmin()]})


def sparsify_fields(dataset: xr.Dataset, density: float, sampling: str, seed: int) -> xr.Dataset:
    """Replace all but a fraction of the cells with NaN.

    Args:
        dataset: The fields.
        density: The fraction of cells to keep, in (0, 1].
        sampling: "random" draws for each frame, and "fixed" once.
        seed: Of the draws.

    Returns:
        A Dataset of the same shape.
    """
    if sampling not in ("random", "fixed"):
        raise GeoDinoError(f"Fields have no sampling {sampling!r}; use random, fixed or sensors.")
    check_sampling(density)
    names = get_field_names(dataset)
    spatial_dims = sorted(map(str, set(dataset[names].dims) - {"trajectory", "time"}))
    shape = [dataset.sizes[dim] for dim in spatial_dims]
    cell = np.arange(np.prod(shape)).reshape(shape)
    milliseconds = np.rint(dataset.time.values.astype(float) * 1e3).astype(np.int64)
    draws = np.stack([SAMPLINGS[sampling](seed % 2**63, time, 0, cell) for time in milliseconds])
    mask = xr.Variable(("time", *spatial_dims), draws < density)
    return dataset.assign({name: dataset[name].where(mask) for name in names})


def _analyse_cells(
    dataset: xr.Dataset,
    model: FieldModel,
    grid: FieldGrid,
    density: float,
    sampling: str,
    seed: int,
) -> tuple[float, Tensor, Tensor]:
    """Return the start time, each run's gap-filled history, and the observations by channel."""
    frame_count = model.spec.history
    if dataset.sizes.get("time", 0) < frame_count:
        raise GeoDinoError(
            f"The model starts from {frame_count} frames; give that many along time."
        )
    recent = dataset.sortby("time").isel(time=slice(-frame_count, None))
    runs, input_grid = stack_fields(
        sparsify_fields(recent, density, sampling, seed), model.variables
    )
    if not grid.is_equivalent(input_grid):
        raise GeoDinoError(
            f"The model was trained on {model.spec.shape} cells with frames {grid.interval:g} "
            "apart; give data on that grid and time step, or train a model of this data."
        )
    rows, columns = (
        axis.flatten().float()
        for axis in torch.meshgrid(*map(torch.arange, model.spec.shape), indexing="ij")
    )
    observations = runs.transpose(0, 2).clone()
    for run in runs:
        is_observed = run.isfinite()
        if not is_observed.any():
            raise GeoDinoError("Nothing is observed in the last frames; raise the density.")
        if not is_observed.all():
            analysis = model.encoder(rows, columns, run.flatten(2))
            run.copy_(
                run.where(is_observed, analysis.where(~model.invalid_cell_mask, model.encoder.mean))
            )
    return float(recent.time[-1]), runs, observations


def _analyse_sensors(
    dataset: xr.Dataset, model: FieldModel, grid: FieldGrid, density: float, seed: int
) -> tuple[float, Tensor, Tensor]:
    """As `_analyse_cells`, from the FDS devices that lie in the plane and measure its fields."""
    if "device_value" not in dataset:
        raise GeoDinoError("The data has no devices; use the sampling random or fixed.")
    devices = dataset.device_value.transpose("device_time", "device")
    is_usable = np.isin(devices.device_quantity, model.variables)
    is_usable &= SAMPLINGS["fixed"](seed % 2**63, 0, 0, np.arange(is_usable.size)) < density
    cell = max(np.diff(axis).max() for axis in grid.coordinates)
    indices = []
    for dim, axis in zip(grid.dims, grid.coordinates, strict=True):
        position = devices[f"device_{dim}"].values
        is_usable &= (position >= axis[0] - cell) & (position <= axis[-1] + cell)
        indices.append(np.interp(position, axis, np.arange(len(axis))))
    for normal in {"x", "y", "z"}.difference(grid.dims).intersection(dataset.coords):
        is_usable &= abs(devices[f"device_{normal}"] - dataset[normal]).values <= cell

    start = float((dataset.time if "time" in dataset.dims else devices.device_time).max())
    times = start - np.arange(model.spec.history)[::-1] * grid.interval
    past = devices.isel(device=is_usable).sel(
        device_time=slice(None, start + _TIME_TOLERANCE * grid.interval)
    )
    if not past.notnull().any():
        raise GeoDinoError(
            f"No device in the plane has measured {' or '.join(model.variables)}; "
            "choose another plane, or forecast from cells."
        )
    nearest = past.reindex(device_time=times, method="nearest", tolerance=grid.interval).values
    measures_channel = past.device_quantity.values == np.array(model.variables)[:, None]
    values = torch.tensor(np.where(measures_channel, nearest[:, None], np.nan), dtype=torch.float32)
    if not values.isfinite().any():
        raise GeoDinoError("The devices stop before the last frames; select earlier frames.")
    rows, columns = (torch.tensor(index[is_usable], dtype=torch.float32) for index in indices)
    return start, model.encoder(rows, columns, values)[None], values.transpose(0, 1)
