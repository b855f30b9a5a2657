"""Many sources of points as one set on the dimension `obs`."""

import logging
from collections.abc import Sequence

import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import wrap_longitude
from geodino.geo.variables import ATTRIBUTES, MAX_SURFACE_DEPTH
from geodino.ingest.files import translate_read_errors
from geodino.ingest.gridded.variable import GriddedVariable
from geodino.ingest.input_dataset import InputDataset
from geodino.ingest.limits import MAX_POINTS, check_size
from geodino.ingest.points.drifters import compute_daily_means
from geodino.ingest.points.table import POSITION, read_heights, read_velocities
from geodino.ingest.quality_control import HEIGHT_TOLERANCE, VELOCITY_TOLERANCE, find_point_outliers
from geodino.ingest.rejections import RejectionCounter, describe_rejections, to_attributes

logger = logging.getLogger(__name__)

_DUPLICATE_DEGREES = 1e-4  # more than single precision loses at 360°
_ATTRIBUTES = ATTRIBUTES | {
    "latitude": {"standard_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east"},
    "height_error": {"long_name": "error of the height", "units": "m"},
    "velocity_error": {"long_name": "error of each velocity component", "units": "m s-1"},
}


def combine_points(
    sources: Sequence[InputDataset], height: str, mean_surfaces: dict[InputDataset, GriddedVariable]
) -> xr.Dataset:
    """Read, deduplicate and screen points, and average drifters and moorings over each day.

    Args:
        sources: Inputs that are not maps.
        height: The canonical name, "adt" or "sla", that heights are converted to.
        mean_surfaces: The mean dynamic topography for each source of anomalies that needs one.

    Returns:
        Canonical points on `obs`, in order of time, with the counts of rejected points in `attrs`.
    """
    check_size(sum(source.primary_variable.size for source in sources), MAX_POINTS, "points")
    rejected = RejectionCounter()
    tables, heights, velocities = [], [], []
    for source in sorted(sources, key=lambda source: source.production_order):
        surface = mean_surfaces.get(source)
        if source.is_canonical:
            rejected.update(source.dataset.attrs)
            tables.append(_convert_heights(_read_canonical(source), height, surface, rejected))
            continue
        with translate_read_errors(source.name):
            if (table := read_heights(source, rejected)) is not None:
                heights.append(_convert_heights(table, height, surface, rejected))
            if (table := read_velocities(source, rejected)) is not None:
                velocities.append(table)
    if heights:
        tables.append(_screen_points(heights, [height], HEIGHT_TOLERANCE, rejected))
    if velocities:
        table = _screen_points(velocities, ["uo", "vo"], VELOCITY_TOLERANCE, rejected)
        tables.append(table[table.platform.isna()].drop(columns=["platform", "weight"]))
        if len(fixes := table[table.platform.notna()]):
            tables.append(compute_daily_means(fixes))
            logger.info("Averaged %d fixes to %d daily means.", len(fixes), len(tables[-1]))
    if heights or velocities:
        _report_rejections(rejected, kept_count=sum(map(len, tables)))
    points = _to_dataset(pd.concat([table for table in tables if len(table)] or tables))
    if "obs_uo" in points and not any(map(_measures_total_current, sources)):
        points.obs_uo.attrs, points.obs_vo.attrs = ATTRIBUTES["ugos"], ATTRIBUTES["vgos"]
    return points.assign_attrs(rejected.to_attributes())


def _measures_total_current(source: InputDataset) -> bool:
    east = source.roles.get("uo")
    return east is not None and "geostrophic" not in east.attrs.get("standard_name", "")


def _read_canonical(source: InputDataset) -> pd.DataFrame:
    columns = {name: source.roles[name].values for name in _ATTRIBUTES if name in source.roles}
    return pd.DataFrame({"time": source.times.values, **columns})


def _convert_heights(
    table: pd.DataFrame,
    height: str,
    mean_surface: GriddedVariable | None,
    rejected: RejectionCounter,
) -> pd.DataFrame:
    """Return the table with `height` as its only kind of height."""
    if height == "adt" and "sla" in table:
        if "adt" not in table:
            position = table.latitude.to_numpy(), table.longitude.to_numpy()
            mean_height = mean_surface.interpolate_at(*position) if mean_surface else table.mdt
            table = table.assign(adt=table.sla + mean_height)
        is_uncovered = table.sla.notna() & table.adt.isna()
        rejected.add("no_mean_surface", table.time[is_uncovered])
        table = table[~is_uncovered]
    return table.drop(columns=list({"sla", "adt", "mdt"} - {height}), errors="ignore")


def _screen_points(
    tables: list[pd.DataFrame], columns: list[str], tolerance: float, rejected: RejectionCounter
) -> pd.DataFrame:
    """Drop duplicates and outliers. `tables` come oldest first, so the later issue is kept."""
    table = pd.concat(tables, ignore_index=True).sort_values(POSITION)
    # Longitudes that went through another convention or precision differ in their last digits.
    steps = table[POSITION].diff()
    is_repeat = (steps.time == pd.Timedelta(0)) & (
        steps[["latitude", "longitude"]].abs() < _DUPLICATE_DEGREES
    ).all(axis=1)
    table = table.loc[table.index.to_series().groupby((~is_repeat).cumsum()).max()]
    is_outlier = find_point_outliers(table, columns, tolerance, table.get("platform"))
    rejected.add("outlier", table.time[is_outlier])
    return table[~is_outlier]


def _to_dataset(table: pd.DataFrame) -> xr.Dataset:
    types = dict.fromkeys(table, "float32") | {"time": "M8[ns]"} | dict.fromkeys(POSITION[1:], "f8")
    table = table.assign(longitude=wrap_longitude(table.longitude)).astype(types)
    columns = {
        f"obs_{name}": ("obs", column.to_numpy(copy=True), _ATTRIBUTES.get(str(name)))
        for name, column in table.sort_values(POSITION).items()
    }
    return xr.Dataset(columns).set_coords([f"obs_{name}" for name in POSITION])


def _report_rejections(rejected: RejectionCounter, kept_count: int) -> None:
    if not (totals := rejected.get_totals()):
        return
    reasons = describe_rejections(to_attributes(totals))
    if not kept_count:
        remedy = (
            f"give currents from the top {MAX_SURFACE_DEPTH:g} m"
            if totals["deep"]
            else "check the values and flags"
        )
        raise GeoDinoError(f"Every point was rejected ({reasons}); {remedy}.")
    logger.warning("Rejected %s of the points: %s.", f"{totals.total():,}", reasons)
