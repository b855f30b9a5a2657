"""The scores of a field forecast against the simulation that it forecasts."""

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.fields.fds.selection import convert_units_to_cf
from geodino.fields.model.spec import POSITION_TOLERANCE
from geodino.fields.variables import get_field_names, select_fields
from geodino.runtime.formats import FIELD_FORECAST, FIELD_VERIFICATION, identify_format


def select_forecast_fields(forecast: xr.Dataset) -> xr.Dataset:
    """Return a forecast's fields on (trajectory, time, y, x), with a `step` coordinate."""
    if (
        identify_format(forecast.attrs) != FIELD_FORECAST
        or "forecast_period" not in forecast.coords
    ):
        raise GeoDinoError("These fields are not a forecast; call .geodino.forecast on them first.")
    if "time" not in forecast.dims:
        period = forecast.forecast_period.item()
        forecast = forecast.expand_dims("time").assign_coords(forecast_period=("time", [period]))
    fields = select_fields(forecast, get_field_names(forecast))
    # The first release stored no time step.
    periods = fields.forecast_period.values
    interval = forecast.attrs.get("time_step") or min(periods[periods > 0], default=1.0)
    steps = np.rint(periods / interval).astype(int)
    return fields.assign_coords(step=("time", steps)).assign_attrs(time_step=interval)


def align_truth(forecast: xr.Dataset, truth: xr.Dataset) -> xr.Dataset:
    """Select the true frames of a forecast.

    Args:
        forecast: From `Dataset.geodino.forecast`.
        truth: The same fields on the same grid, at any times.

    Returns:
        The fields with the dimensions and coordinates of `select_forecast_fields(forecast)`. Each
        frame is the nearest within half a time step, or NaN.
    """
    if not isinstance(truth, xr.Dataset):
        raise GeoDinoError(f"`against` must be a Dataset, got {truth!r}; open it with `open_fds`.")
    if identify_format(truth.attrs) == FIELD_FORECAST:
        raise GeoDinoError("The truth is a Geo-DINO forecast; give the simulation's own output.")
    fields = select_forecast_fields(forecast)
    names = get_field_names(fields)
    if "trajectory" in forecast.coords and "trajectory" in truth.indexes:
        labels = np.atleast_1d(forecast.trajectory)
        if missing := [str(label) for label in labels if label not in truth.indexes["trajectory"]]:
            raise GeoDinoError(
                f"The truth has no trajectory {missing[0]}; give the forecast's runs."
            )
        truth = truth.sel(trajectory=labels)
    truth = select_fields(truth, names)
    for dim in set(fields.dims) - {"time"}:
        is_same = truth.sizes.get(dim) == fields.sizes[dim] and (
            dim == "trajectory"
            or np.allclose(
                truth[dim], fields[dim], atol=POSITION_TOLERANCE * np.ptp(fields[dim].values)
            )
        )
        if not is_same:
            raise GeoDinoError(
                f"The truth and the forecast differ along {dim} ({truth.sizes.get(dim, 0)} and "
                f"{fields.sizes[dim]} values); give the same runs on the same grid."
            )
    for name in names:
        units = {convert_units_to_cf(each[name].attrs.get("units", "")) for each in (truth, fields)}
        if len(units - {""}) > 1:
            raise GeoDinoError(
                f"{name} is in both {' and '.join(sorted(units))}; convert the truth."
            )
    frames = truth.drop_duplicates("time", keep="last").sortby("time")
    frames = frames.reindex(
        time=fields.time.values, method="nearest", tolerance=fields.time_step / 2
    )
    aligned = fields.copy(
        data={name: frames[name].transpose(*fields[name].dims).values for name in names}
    )
    if not aligned.isel(time=fields.step > 0).to_dataarray().notnull().any():
        raise GeoDinoError(
            f"The truth ({truth.time.min():g} to {truth.time.max():g}) has no frame at the "
            f"forecast's times ({fields.time.min():g} to {fields.time.max():g}) after its start; "
            "give later frames, or forecast from an earlier time."
        )
    return aligned


def verify_fields(forecast: xr.Dataset, truth: xr.Dataset) -> xr.Dataset:
    """Score a field forecast, and persistence, over all cells and trajectories.

    Args:
        forecast: From `Dataset.geodino.forecast` or `open_forecast`, with its step 0.
        truth: The same fields on the same grid. Persistence holds its frame at the forecast's
            start or, where it has none, the forecast's step 0.

    Returns:
        On (variable, step), for the steps that `truth` has: `samples`, `rmse` and
        `persistence_rmse` in each variable's units, `rmse_ratio` and `relative_l2`.
    """
    fields = select_forecast_fields(forecast)
    if fields.step[0] != 0:
        raise GeoDinoError(
            f"The forecast begins at step {int(fields.step[0])}; verify it from step 0, and "
            "select steps of the result."
        )
    predicted, actual = (
        each.to_dataarray().reset_coords(drop=True).astype(float)
        for each in (fields, align_truth(forecast, truth))
    )
    start = predicted.isel(time=0, drop=True)
    actual = actual.where(start.notnull())  # cells that the training data lacks have no forecast
    cell_dims = [dim for dim in actual.dims if dim not in ("variable", "time")]

    def compute_rmse(estimate: xr.DataArray | float) -> xr.DataArray:
        squares = ((actual - estimate) ** 2).fillna(np.inf).where(actual.notnull())
        return squares.mean(cell_dims) ** 0.5

    rmse = compute_rmse(predicted)
    persistence_rmse = compute_rmse(actual.isel(time=0, drop=True).fillna(start))
    scores = xr.Dataset(
        {
            "samples": actual.count(cell_dims),
            "rmse": rmse,
            "persistence_rmse": persistence_rmse,
            "rmse_ratio": rmse / persistence_rmse.where(persistence_rmse > 0),
            "relative_l2": rmse / compute_rmse(0.0),
        },
        coords={name: ("time", fields[name].values) for name in ("step", "forecast_period")},
        attrs=FIELD_VERIFICATION.attributes,
    ).swap_dims(time="step")
    return scores.isel(step=scores.samples.any("variable").values)
