"""Checks that a forecast and a truth measure the same quantity, and converts between anomalies
and absolute values."""

from collections.abc import Callable, Iterable

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.geo.regions import get_grid_box
from geodino.geo.variables import (
    ABSOLUTE_HEIGHT,
    ATTRIBUTES,
    HEIGHT_ANOMALY,
    TOTAL,
    detect_variable_set,
    get_auxiliary_height,
)
from geodino.ingest import normalise, open_observations, select
from geodino.ingest.files import Paths
from geodino.ingest.mean_surface import MDT_REMEDY, MeanSurface, find_default_mean_surface
from geodino.ingest.schema import has_maps
from geodino.ingest.times import DateLike
from geodino.ingest.variable_names import Naming, parse_naming
from geodino.ocean.evaluation.truth import AXES
from geodino.runtime.formats import FORECAST, HINDCAST, identify_format

START, LEAD = "forecast_reference_time", "forecast_period"
HEIGHTS = ("adt", "sla")

TruthSource = xr.Dataset | Paths


def split_forecasts(dataset: xr.Dataset) -> list[xr.Dataset]:
    """Return a forecast, or each forecast of a hindcast archive, with `time` as a dimension."""
    if START not in dataset.coords:
        raise GeoDinoError(
            f"The Dataset is not a forecast: it has no `{START}`. Make one with `forecast` first."
        )
    if START in dataset.dims:
        parts = (dataset.isel({START: index}) for index in range(dataset.sizes[START]))
        return [forecast for part in parts for forecast in split_forecasts(part)]
    if LEAD in dataset.dims:
        return [dataset.swap_dims({LEAD: "time"})]
    return [dataset if "time" in dataset.dims else dataset.expand_dims("time")]


def list_leads(forecast: xr.Dataset) -> list[int]:
    """Return the lead in days of each of a forecast's maps."""
    return ((forecast.time - forecast[START]).values // np.timedelta64(1, "D")).tolist()


def check_daily_leads(forecast: xr.Dataset) -> None:
    """Raise `GeoDinoError` unless the forecast has consecutive daily leads from 0."""
    if (leads := list_leads(forecast)) != list(range(len(leads))):
        raise GeoDinoError(
            f"The forecast must have consecutive daily leads from 0; got leads {leads}. "
            "Pass the unsliced forecast, and select leads on the result."
        )


def open_truth(
    source: TruthSource,
    forecast: xr.Dataset,
    variables: Naming | None = None,
    mdt: MeanSurface | None = None,
    date: DateLike | None = None,
) -> xr.Dataset:
    """Open observations, choosing from their maps the quantity that `forecast` was made from.

    A product's velocities differ from the geostrophy of its own heights, and that difference is
    not an error of the forecast.

    Args:
        source: A Dataset, or paths as for `open_observations`.
        forecast: The forecast that will be compared.
        variables: As for `open_observations`. A quantity that it names is always chosen.
        mdt: As for `open_observations`.
        date: As for `open_observations`.

    Returns:
        Normalised observations.
    """
    if isinstance(source, xr.Dataset) and identify_format(source.attrs) in (FORECAST, HINDCAST):
        raise GeoDinoError("The truth is a Geo-DINO forecast; give later observations.")
    reader: Callable = normalise if isinstance(source, xr.Dataset) else open_observations
    naming = parse_naming(variables)
    truth = reader(source, variables=naming, mdt=mdt, date=date)
    if "time" not in truth.dims or set(naming) & set(ATTRIBUTES):
        return truth
    has_height = bool(set(HEIGHTS) & set(forecast))
    if has_height and get_auxiliary_height(truth):
        return truth.drop_vars(detect_variable_set(truth).observed)
    candidates: list[tuple[str, ...]] = [(name,) for name in HEIGHTS] if has_height else []
    for names in candidates or [detect_variable_set(forecast).observed]:
        if names == detect_variable_set(truth).observed:
            break
        try:
            maps = reader(source, variables=naming | dict.fromkeys(names, ""), mdt=mdt, date=date)
        except GeoDinoError:  # the input lacks that quantity
            continue
        is_anomaly = _is_anomaly(detect_variable_set(maps).observed)
        is_comparable = mdt is not None or is_anomaly == _is_anomaly(forecast)
        if has_maps(maps) and is_comparable and maps.time.equals(truth.time):
            points = truth.drop_dims(AXES)
            return maps.drop_dims("obs", errors="ignore").merge(points).assign_attrs(truth.attrs)
    return truth


def align_reference_surface(
    forecast: xr.Dataset, truth: xr.Dataset, mdt: MeanSurface | None
) -> xr.Dataset:
    """Return `forecast` as anomalies or as absolute values, whichever the normalised `truth` has.

    With neither `mdt` nor the default mean dynamic topography, it is returned unchanged.
    """
    is_anomaly = _is_anomaly(forecast)
    if is_anomaly == _is_anomaly(detect_variable_set(truth).forecast):
        return forecast
    if mdt is None and (mdt := find_default_mean_surface()) is None:
        return forecast
    mean_state = _compute_mean_state(forecast, mdt)
    source, target = (
        detect_variable_set(forecast),
        ABSOLUTE_HEIGHT if is_anomaly else HEIGHT_ANOMALY,
    )
    names = (source.east, source.north, "sla" if is_anomaly else "adt")
    converted = xr.Dataset(coords=forecast.coords)
    for old, new, mean in zip(names, target.forecast, ABSOLUTE_HEIGHT.forecast, strict=True):
        if old in forecast:
            converted[new] = forecast[old] + (1 if is_anomaly else -1) * mean_state[mean].variable
        if f"{old}_std" in forecast:
            converted[f"{new}_std"] = forecast[f"{old}_std"]
    return converted


def find_incompatibility(forecast: xr.Dataset, truth: xr.Dataset) -> str | None:
    """Return why `forecast` cannot be compared with one day's `truth`, or None if it can."""
    if len(truth) == 1 and not set(HEIGHTS) & set(forecast):
        return (
            "The truth is sea level, but the forecast holds only velocities; "
            "forecast from height, as with --variables adt."
        )
    if _is_anomaly(forecast) and not _is_anomaly(truth):
        return (
            "The forecast holds anomalies and the truth absolute values; choose the truth's "
            f"anomalies with --variables sla, or {MDT_REMEDY}."
        )
    if _is_anomaly(truth) and not _is_anomaly(forecast):
        return f"The truth holds anomalies and the forecast absolute values; {MDT_REMEDY}."
    return None


def get_comparison_warning(forecast: xr.Dataset, truth: xr.Dataset, source: str) -> str | None:
    """Return how one `source` of the normalised `truth` differs in kind from `forecast`, if so."""
    variables = TOTAL if source == "drifters" else detect_variable_set(truth)
    if source == "tracks":
        return None
    if (TOTAL.east in forecast) == (variables == TOTAL):
        if variables.height or source != "maps" or not set(HEIGHTS) & set(forecast):
            return None
        return (
            "The forecast is from height, but the maps hold only velocities: the product's own "
            "derivation of them counts as error. Give maps that have the height too."
        )
    contrast = (
        f"The {source} measure the total current, but the forecast is geostrophic"
        if variables == TOTAL
        else f"The forecast is of the total current, but the {source} are geostrophic"
    )
    return f"{contrast}: wind-driven flow counts as error."


def _is_anomaly(names: Iterable) -> bool:
    return not set(HEIGHT_ANOMALY.forecast).isdisjoint(names)


def _compute_mean_state(forecast: xr.Dataset, mdt: MeanSurface) -> xr.Dataset:
    """Return the mean height and current on the forecast's grid: a zero anomaly, made absolute."""
    axes = {axis: forecast[axis].values for axis in AXES} | {"time": forecast.time.values[:1]}
    zero = np.zeros([axis.size for axis in axes.values()])
    absolute = normalise(xr.Dataset({"sla": (AXES, zero, {"units": "m"})}, axes), mdt=mdt)
    window = select(absolute, get_grid_box(forecast), axes["time"][0])
    return add_geostrophic_velocities(window).isel(time=0)
