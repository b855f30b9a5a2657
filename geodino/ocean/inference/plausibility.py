"""The last checks of a forecast, after the model and before anything is written."""

import logging

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.geo.variables import HISTORY_DAYS, VariableSet

logger = logging.getLogger(__name__)

MAX_SPEED_M_S = 5.0  # the fastest daily-mean currents, such as the Somali Current, reach 3.7
MAX_IMPLAUSIBLE_FRACTION = 0.01  # of the forecast's cells; with more, the rest is not trusted


def find_implausible_cells(maps: xr.Dataset, variables: VariableSet) -> np.ndarray:
    """Return a (latitude, longitude) mask of the cells with an impossible value.

    That is a speed over `MAX_SPEED_M_S`, or an infinity, at any lead and in any member.
    """
    maps = maps.transpose(..., "latitude", "longitude")
    with np.errstate(over="ignore"):
        squared_speed = maps[variables.east].values ** 2 + maps[variables.north].values ** 2
    masks = [squared_speed > MAX_SPEED_M_S**2, *(np.isinf(each.values) for each in maps.values())]
    return np.any([mask.reshape(-1, *mask.shape[-2:]).any(axis=0) for mask in masks], axis=0)


def check_cell_counts(
    box: Box,
    start: pd.Timestamp,
    *,
    sea_count: int,
    forecast_count: int,
    implausible_count: int,
    observation_count: int,
) -> None:
    """Refuse a forecast that is empty or implausible, and warn of a doubtful one.

    Args:
        box: The forecast's box.
        start: Its start day.
        sea_count: Its sea cells.
        forecast_count: Its cells that have a value.
        implausible_count: Its cells that were set to NaN for an impossible value.
        observation_count: The observations inside the box.
    """
    period = f"in the {HISTORY_DAYS} days to {start:%Y-%m-%d}"
    implausible = f"The forecast exceeds {MAX_SPEED_M_S:g} m/s in {implausible_count:,} cells"
    if not sea_count:
        raise GeoDinoError(
            f"The box {box} has no sea cells; give one over the sea, as west, east, south, north."
        )
    if implausible_count > MAX_IMPLAUSIBLE_FRACTION * (forecast_count + implausible_count):
        raise GeoDinoError(
            f"{implausible}, which no ocean current does; check the input's units and fill "
            "values, and any `model` of your own."
        )
    if not forecast_count:
        raise GeoDinoError(
            f"No observations are left in {box} {period}; "
            "raise the density, or choose another region or date."
        )
    if implausible_count:
        logger.warning("%s; they are left empty. Check the input there.", implausible)
    if not observation_count:
        logger.warning("%s has no observations %s; only those around it are used.", box, period)
