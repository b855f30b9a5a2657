"""The coverage of canonical observations, and the window of them that one forecast uses."""

import logging
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.coastline import add_sea_mask
from geodino.geo.regions import Box, describe_geojson_order, parse_geojson_order, wrap_longitude
from geodino.geo.regridding import COORDINATE_TOLERANCE, unwrap_longitude
from geodino.geo.variables import HISTORY_DAYS
from geodino.ingest.quality_control import screen_observations
from geodino.ingest.schema import has_points
from geodino.ingest.times import DateLike, parse_day

log = logging.getLogger(__name__)

POINT_GRID_DEGREES = 0.125
_COVERAGE_TOLERANCE_DEGREES = 0.25
_DAY = pd.Timedelta(days=1)


def list_observed_days(observations: xr.Dataset) -> pd.DatetimeIndex:
    """List the days that have a map or a point.

    Days after today (UTC) are a provider's forecast and are left out, unless all days are: such
    input is a simulation.
    """
    days = _list_days(observations)
    return days if days.empty or days[0] > _get_today() else days[days <= _get_today()]


def resolve_start_date(observations: xr.Dataset, date: DateLike | None = None) -> pd.Timestamp:
    """Choose the day that a forecast starts from.

    Args:
        observations: A canonical Dataset.
        date: A day that it has. By default, its last day up to today.
    """
    days = list_observed_days(observations) if date is None else _list_days(observations)
    if date is None and days[0] > _get_today():
        raise GeoDinoError(
            f"The input starts on {days[0]:%Y-%m-%d}, after today, so it was not observed; "
            "correct its times, or give a date to forecast from it anyway."
        )
    start = days[-1] if date is None else parse_day(date)
    if start in days:
        return start
    first, last = f"{days[0]:%Y-%m-%d}", f"{days[-1]:%Y-%m-%d}"
    available = f"only {first}" if len(days) == 1 else f"{len(days)} days from {first} to {last}"
    if days[0] < start < days[-1]:
        after = days.searchsorted(start)
        available += f", the nearest being {days[after - 1]:%Y-%m-%d} and {days[after]:%Y-%m-%d}"
    raise GeoDinoError(
        f"The input lacks {start:%Y-%m-%d}: it has {available}; choose a date it has."
    )


def intersect_with_coverage(observations: xr.Dataset, box: Box | None) -> Box:
    """Clip a box to the area of the observations.

    Args:
        observations: A canonical Dataset.
        box: The requested area, or None for all that the observations cover.
    """
    extent = _compute_extent(observations)
    if box is None:
        return extent
    _check_bbox_order(box, extent)
    covered = _intersect_boxes(box, extent)
    if _compute_covered_fraction(box, extent) == 0:
        raise GeoDinoError(
            f"The input covers {extent}, and nothing of {box.name} ({box}); "
            "choose a region that it covers, or none."
        )
    if not all(map(len, get_output_grid(observations, covered))):
        raise GeoDinoError(f"No cell of the input lies within {covered}; choose a larger box.")
    if max(np.subtract(_get_size(box), _get_size(covered))) > _COVERAGE_TOLERANCE_DEGREES:
        log.warning("The input covers only part of %s; using %s.", box.name, covered)
    return covered


def get_output_grid(observations: xr.Dataset, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Return the latitudes and longitudes, in degrees, of the output's cells within `box`."""
    if "latitude" not in observations.dims:
        return _make_point_axis(box.south, box.north), _make_point_axis(box.west, box.east)
    latitude = observations.latitude.values[_find_rows(observations, box)]
    return latitude, _find_columns(observations, box)[1]


def select(
    observations: xr.Dataset,
    box: Box,
    start: DateLike,
    history_days: int = HISTORY_DAYS,
    *,
    screen: bool = True,
    count_box: Box | None = None,
) -> xr.Dataset:
    """Load the observations that one forecast may use.

    Args:
        observations: A canonical Dataset.
        box: The area to load.
        start: The last day to load.
        history_days: The number of days, `start` included.
        screen: Whether to apply the quality control of `screen_observations`.
        count_box: The box whose rejections are counted; by default the whole window.

    Returns:
        A canonical Dataset in memory, on the axes of `get_output_grid`, with a `sea` coordinate.
        Its `time` holds the observed days and `start`.
    """
    start = start.normalize() if isinstance(start, pd.Timestamp) else parse_day(start)
    begin, end = start - (history_days - 1) * _DAY, start + _DAY
    window = observations
    if has_points(window):
        window = _select_points(window, box, begin, end)
    if "latitude" in window.dims:
        window = _select_maps(window, box, begin, start)
    latitude, longitude = get_output_grid(observations, box)
    days = _list_days(window).union([start]).as_unit("ns")
    window = window.assign_coords(latitude=latitude, longitude=longitude)
    window = add_sea_mask(
        window.reindex(time=days) if "time" in window else window.assign_coords(time=days)
    )
    return screen_observations(window, count_box) if screen else window


def _list_days(observations: xr.Dataset) -> pd.DatetimeIndex:
    times = [observations[name].values for name in ("time", "obs_time") if name in observations]
    days = pd.unique(np.concatenate(times).astype("datetime64[D]").astype("datetime64[ns]"))
    return pd.DatetimeIndex(days).sort_values()


def _get_today() -> pd.Timestamp:
    return pd.Timestamp.now("UTC").tz_localize(None).normalize()


def _check_bbox_order(box: Box, extent: Box) -> None:
    """Refuse a bbox that fits the input only when it is read as west, south, east, north."""
    # `resolve_box` adds 360° to an east that is less than the west.
    bbox = box.west, box.east - 360 * (box.east > 90), box.south, box.north
    reordered = parse_geojson_order(bbox) if box.name == "box" else None
    if reordered is None:
        return
    given, alternative = (_compute_covered_fraction(each, extent) for each in (box, reordered))
    if alternative > 0.5 and alternative > 2 * given:
        raise GeoDinoError(
            f"The bbox {box} lies mostly outside the input, which covers {extent}; "
            f"give west, east, south, north.{describe_geojson_order(bbox)}"
        )


def _intersect_boxes(box: Box, extent: Box) -> Box:
    """Return the intersection, in the longitudes of `box`. An empty one has no positive size."""
    west, east = box.west, box.east
    if extent.east - extent.west < 360:
        shift = 360 * math.floor((box.west - extent.west) / 360)
        spans = [
            (max(west, extent.west + s), min(east, extent.east + s)) for s in (shift, shift + 360)
        ]
        west, east = max(spans, key=lambda span: span[1] - span[0])
        if box.east - box.west >= 360:
            west, east = extent.west, extent.east
    south, north = max(box.south, extent.south), min(box.north, extent.north)
    return replace(box, west=west, east=east, south=south, north=north)


def _get_size(box: Box) -> tuple[float, float]:
    return max(box.east - box.west, 0), max(box.north - box.south, 0)


def _compute_covered_fraction(box: Box, extent: Box) -> float:
    area = math.prod(_get_size(_intersect_boxes(box, extent)))
    return area and area / math.prod(_get_size(box))


def _select_maps(
    observations: xr.Dataset, box: Box, first: pd.Timestamp, last: pd.Timestamp
) -> xr.Dataset:
    times = observations.indexes["time"].slice_indexer(first, last)
    columns = _find_columns(observations, box)[0]
    maps = observations.isel(time=times, latitude=_find_rows(observations, box))
    if columns.size and (np.diff(columns) == 1).all():
        return maps.isel(longitude=slice(columns[0], columns[-1] + 1)).compute().copy()
    return maps.isel(longitude=columns).compute()


def _select_points(
    observations: xr.Dataset, box: Box, begin: pd.Timestamp, end: pd.Timestamp
) -> xr.Dataset:
    """A box wider than 360° gets a point once for each longitude at which it contains it."""
    time = observations.obs_time.values
    recent = np.flatnonzero((time >= begin.asm8) & (time < end.asm8))
    latitude = observations.obs_latitude.values[recent]
    rows = recent[(latitude >= box.south) & (latitude <= box.north)]
    offsets = 360 * np.arange(max(math.ceil((box.east - box.west) / 360), 1))
    longitude = wrap_longitude(observations.obs_longitude.values[rows], box.west)[:, None] + offsets
    inside = longitude <= box.east
    points = observations.isel(obs=rows[inside.nonzero()[0]])
    return points.assign_coords(obs_longitude=("obs", longitude[inside]))


def _find_rows(maps: xr.Dataset, box: Box) -> slice:
    edges = box.south - COORDINATE_TOLERANCE, box.north + COORDINATE_TOLERANCE
    return slice(*np.searchsorted(maps.latitude.values, edges).tolist())


def _find_columns(maps: xr.Dataset, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the columns in `box`, and their longitudes in its convention."""
    source = maps.longitude.values
    turns = np.arange((box.west - source[-1]) // 360, (box.east - source[0]) // 360 + 2)
    longitude = source + 360 * turns[:, None]
    is_full_circle = box.east - box.west == 360
    east = box.east + (-COORDINATE_TOLERANCE if is_full_circle else COORDINATE_TOLERANCE)
    inside = (longitude >= box.west - COORDINATE_TOLERANCE) & (longitude <= east)
    if not _spans_globe(source):
        inside &= (np.arange(len(turns)) == inside.sum(axis=1).argmax())[:, None]
    return inside.nonzero()[1], longitude[inside]


def _spans_globe(longitude: np.ndarray) -> bool:
    return bool(np.ptp(longitude) + 1.5 * (longitude[1] - longitude[0]) > 360)


def _make_point_axis(low: float, high: float) -> np.ndarray:
    first, last = (edge / POINT_GRID_DEGREES - 0.5 for edge in (low, high))
    return (np.arange(math.ceil(first), math.floor(last) + 1) + 0.5) * POINT_GRID_DEGREES


def _compute_extent(observations: xr.Dataset) -> Box:
    """Return the outer edges of the maps' cells; for points, the whole degrees around them."""
    if "latitude" in observations.dims:
        y, x = observations.latitude.values, observations.longitude.values
        south, north = y[0] - (y[1] - y[0]) / 2, y[-1] + (y[1] - y[0]) / 2
        west, east = x[0] - (x[1] - x[0]) / 2, x[-1] + (x[1] - x[0]) / 2
        is_global = _spans_globe(x)
    else:
        y = observations.obs_latitude.values
        x = unwrap_longitude(pd.unique(np.floor(observations.obs_longitude.values)))
        south, north, west, east = np.floor(y.min()), np.floor(y.max()) + 1, x.min(), x.max() + 1
        is_global = east - west > 355
    if is_global:
        west, east = -180, 180
    return Box(float(west), float(east), max(float(south), -90), min(float(north), 90), "input")
