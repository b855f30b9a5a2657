"""An archive of hindcasts: the forecasts of many start dates in one Dataset."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.ingest import resolve_start_date
from geodino.ingest.times import DateLike
from geodino.ocean.evaluation.compatibility import LEAD, START
from geodino.ocean.inference.forecast import run_forecast
from geodino.ocean.inference.options import ForecastOptions
from geodino.runtime.formats import HINDCAST

MAX_ARCHIVE_VALUES = 5e8  # over all variables: 2 GB, and twice that while they are joined
_ATTRIBUTES_OF_EACH_START = ("observation_count", "implausible_count")


def run_hindcast(
    observations: xr.Dataset, dates: DateLike | Iterable[DateLike], options: ForecastOptions
) -> xr.Dataset:
    """Forecast from each start date, using only the observations up to that date.

    Args:
        observations: Normalised observations.
        dates: The start dates, each an observed day. Duplicates are dropped.
        options: The options of every forecast; its `date` is ignored.

    Returns:
        The forecast's variables on (forecast_reference_time, [member,] forecast_period, latitude,
        longitude), with start dates ascending and the valid `time` as a 2-D coordinate.
    """
    dates = dates.values if isinstance(dates, xr.DataArray) else dates
    requested: list = list(dates) if pd.api.types.is_list_like(dates) else [dates]  # type: ignore[arg-type]
    starts = sorted({resolve_start_date(observations, date) for date in requested})
    if not starts:
        raise GeoDinoError("`dates` is empty; give at least one start date.")
    forecasts = []
    for start in starts:
        forecast = run_forecast(observations, replace(options, date=start))
        value_count = len(starts) * sum(variable.size for variable in forecast.values())
        if value_count > MAX_ARCHIVE_VALUES:
            raise GeoDinoError(
                f"The archive would hold {value_count:,} values, over the limit of "
                f"{MAX_ARCHIVE_VALUES:,.0f}; give fewer dates, days or members, or a smaller box."
            )
        names = [name for name in _ATTRIBUTES_OF_EACH_START if name in forecast.attrs]
        counts = {name: forecast.attrs.pop(name) for name in names}
        forecasts.append(forecast.swap_dims(time=LEAD).assign_coords(counts))
    archive = xr.concat(
        forecasts, START, data_vars="all", coords=["time", *counts], compat="override", join="exact"
    )
    sea = np.any([forecast.sea.values for forecast in forecasts], axis=0)
    title = f"Geo-DINO hindcasts from {starts[0]:%Y-%m-%d} to {starts[-1]:%Y-%m-%d}"
    archive = archive.assign_coords(sea=archive.sea.copy(data=sea))
    archive.attrs |= HINDCAST.attributes | {"title": title}
    archive.encoding = forecast.encoding  # it names the inputs, which are never overwritten
    return archive
