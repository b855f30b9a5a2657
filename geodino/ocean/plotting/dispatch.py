"""Chooses the figure for a Dataset: a forecast, an archive, scores or observations."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box, resolve_box, wrap_longitude
from geodino.ingest import get_output_grid, intersect_with_coverage, normalise
from geodino.ingest.mean_surface import MeanSurface
from geodino.ingest.times import DateLike, parse_day
from geodino.ingest.variable_names import Naming
from geodino.ocean.evaluation.compatibility import START, TruthSource
from geodino.ocean.plotting.maps import plot_forecast
from geodino.ocean.plotting.observations import plot_observations
from geodino.ocean.plotting.style import MapStyle
from geodino.ocean.plotting.sweep import plot_sweep
from geodino.ocean.plotting.verification import plot_verification
from geodino.runtime.formats import FORECAST, HINDCAST, SWEEP, VERIFICATION, identify_format


def plot_dataset(
    dataset: xr.Dataset,
    style: MapStyle,
    *,
    against: TruthSource | None = None,
    day: int | None = None,
    date: DateLike | None = None,
    region: str | None = None,
    bbox: Sequence[float] | None = None,
    variables: Naming | None = None,
    mdt: MeanSurface | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw any ocean Dataset. The arguments are those of `Dataset.geodino.plot`."""
    declared, box = identify_format(dataset.attrs), resolve_box(region, bbox)
    if declared in (SWEEP, VERIFICATION):
        declared.check_version(dataset.attrs, "The Dataset")
        if style != MapStyle() or any(each is not None for each in (against, day, date, box, ax)):
            raise GeoDinoError("Scores are drawn with no options; those of `plot` are for maps.")
        return plot_sweep(dataset) if declared == SWEEP else plot_verification(dataset)
    if declared in (FORECAST, HINDCAST) or START in dataset.coords:
        forecast = select_forecast(dataset, date, box)
        return plot_forecast(
            forecast, truth=against, day=day, variables=variables, mdt=mdt, style=style, ax=ax
        )
    if against is not None or day is not None:
        raise GeoDinoError("`day` and `against` need a forecast; choose observations with `date`.")
    observations = normalise(dataset, variables=variables, mdt=mdt, date=date)
    return plot_observations(observations, box=box, date=date, style=style, ax=ax)


def select_forecast(dataset: xr.Dataset, date: DateLike | None, box: Box | None) -> xr.Dataset:
    """Select the start `date` and the cells within `box` of a forecast or archive, if given."""
    if date is not None:
        starts = dataset[START].dt.strftime("%Y-%m-%d").values.ravel().tolist()
        if (start := f"{parse_day(date):%Y-%m-%d}") not in starts:
            raise GeoDinoError(
                f"No forecast starts on date={start}; starts run from {starts[0]} to {starts[-1]}."
            )
        dataset = dataset.isel({START: starts.index(start)}, missing_dims="ignore")
    if box is None:
        return dataset
    latitude, longitude = get_output_grid(dataset, intersect_with_coverage(dataset, box))
    stored = wrap_longitude(longitude, dataset.longitude.values[0] - 1e-3)
    cells = dataset.sel(latitude=latitude, longitude=stored, method="nearest")
    return cells.assign_coords(longitude=longitude).assign_attrs(region=box.name)
