"""One source of points as a table with a row for each usable measurement."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import GEOSTROPHIC, MAX_SURFACE_DEPTH, TOTAL
from geodino.ingest.input_dataset import InputDataset
from geodino.ingest.points.layout import PointLayout
from geodino.ingest.points.velocities import FROM_POSITIONS, differentiate_positions
from geodino.ingest.rejections import RejectionCounter
from geodino.ingest.units import (
    MAX_MAGNITUDE,
    convert_to_si,
    find_present_values,
    get_si_factor,
    get_units,
    parse_unit_factor,
)
from geodino.ingest.variable_names import find_variables

logger = logging.getLogger(__name__)

POSITION = ["time", "latitude", "longitude"]

# One standard deviation, in m or m/s. A drifter's includes wind-driven and tidal motion.
FILTERED_TRACK_ERROR = 0.02
RAW_TRACK_ERROR = 0.035
SWATH_ERROR = 0.03
GEOSTROPHIC_ERROR = 0.05
DRIFTER_ERROR = 0.12

_MAX_IMPOSSIBLE_STEP_FRACTION = 0.25
_ERROR_NAME_PATTERNS = ("{}_err", "err_{}", "{}_error")


def read_heights(source: InputDataset, rejected: RejectionCounter) -> pd.DataFrame | None:
    """Read a source's heights, and count the rest in `rejected`.

    Returns:
        Columns `POSITION`, `height_error` and whichever exist of `sla`, `adt` and `mdt`, in m.
        None if the source has no heights.
    """
    if not (roles := [role for role in ("sla", "adt") if role in source.roles]):
        return None
    layout, height = PointLayout(source), source.roles[roles[0]]
    name = str(height.name).lower()
    corrections = _find_crossover_correction(source) if name.startswith("ssha_karin") else []
    table = _read_measurements(layout, roles[:1], rejected, corrections)
    for role in {*roles[1:], "mdt"} & set(source.roles):
        variable = source.roles[role]
        table[role] = convert_to_si(layout.read_numbers(variable), variable, role)[table.index]
    nadir_error = FILTERED_TRACK_ERROR if name.endswith("_filtered") else RAW_TRACK_ERROR
    is_swath = source.roles["latitude"].ndim == 2
    return table.assign(height_error=SWATH_ERROR if is_swath else nadir_error)


def read_velocities(source: InputDataset, rejected: RejectionCounter) -> pd.DataFrame | None:
    """Read a source's velocities in the top `MAX_SURFACE_DEPTH`, and count the rest in `rejected`.

    Returns:
        Columns `POSITION`; `uo`, `vo` and `velocity_error` in m/s; `platform`, which is "" if
        unidentified and None for geostrophic velocities; and each row's `weight` in a daily mean.
        None if the source has no velocities, or only those that were derived from its heights.
    """
    layout = PointLayout(source)
    if TOTAL not in source.variable_sets:
        if any(kind.height for kind in source.variable_sets):
            return None
        if GEOSTROPHIC not in source.variable_sets:
            raise GeoDinoError(
                f"{source.name} has only velocity anomalies at points; give heights or absolute "
                "velocities."
            )
        table = _read_measurements(layout, GEOSTROPHIC.observed, rejected)
        table = table.rename(columns={GEOSTROPHIC.east: "uo", GEOSTROPHIC.north: "vo"})
        return table.assign(velocity_error=GEOSTROPHIC_ERROR, platform=None, weight=1.0)
    if FROM_POSITIONS in source.roles["uo"].attrs:
        table = _derive_velocities(layout, rejected)
    else:
        table = _read_measurements(layout, TOTAL.observed, rejected)
        table = table.assign(platform=layout.read_platforms()[table.index], weight=1.0)
    table["velocity_error"] = np.hypot(DRIFTER_ERROR, _read_stated_errors(layout)[table.index])
    table = _reject_rows(table, layout.find_undrogued()[table.index], "undrogued", rejected)
    return _average_surface_bins(layout, table, rejected)


def _read_measurements(
    layout: PointLayout,
    roles: Sequence[str],
    rejected: RejectionCounter,
    corrections: Sequence[xr.DataArray] = (),
) -> pd.DataFrame:
    """Read the rows that have values and a position, and are neither flagged nor impossible."""
    variables = [layout.roles[role] for role in roles]
    raw = [layout.read_numbers(variable) for variable in variables]
    factors = [
        get_si_factor(variable, role) for variable, role in zip(variables, roles, strict=True)
    ]
    for correction in corrections:
        factor = get_si_factor(correction, "sla") / factors[0]
        raw[0] = raw[0] + layout.read_numbers(correction) * factor
    is_present = np.all(list(map(find_present_values, raw, variables, factors)), axis=0)
    table = layout.read_positions()[is_present]
    table = _reject_rows(table, table.isna().any(axis=1), "unlocated", rejected)
    is_flagged = layout.find_flagged([*variables, *corrections])
    table = _reject_rows(table, is_flagged[table.index], "flagged", rejected)
    for role, values, variable in zip(roles, raw, variables, strict=True):
        table[role] = convert_to_si(values[table.index], variable, role)
    return _reject_rows(table, table.isna().any(axis=1), "outlier", rejected)


def _reject_rows(
    table: pd.DataFrame, mask: np.ndarray | pd.Series, reason: str, rejected: RejectionCounter
) -> pd.DataFrame:
    rejected.add(reason, table.time[mask])
    return table[~mask]


def _find_crossover_correction(source: InputDataset) -> list[xr.DataArray]:
    """SWOT's level 2 heights are tilted by metres across the swath until this is added."""
    if not (names := find_variables(source.dataset, ["height_cor_xover"])):
        raise GeoDinoError(
            f"{source.name} has SWOT level 2 heights without `height_cor_xover`, which removes "
            "their tilt; keep that variable, or rename heights that include it to `ssha`."
        )
    return [source.dataset[names[0]]]


def _derive_velocities(layout: PointLayout, rejected: RejectionCounter) -> pd.DataFrame:
    source = layout.source
    fixes = layout.read_positions().assign(platform=layout.read_platforms()).dropna()
    fixes = _reject_rows(fixes, layout.find_flagged([])[fixes.index], "flagged", rejected)
    if fixes[fixes.platform == ""].drop_duplicates().time.duplicated().any():
        raise GeoDinoError(
            f"{source.name} has no recognised velocities or heights, and several positions at one "
            "time; name yours with --variables uo=NAME,vo=NAME or sla=NAME, or the drifters' "
            "identifier with id=NAME."
        )
    steps = differentiate_positions(fixes)
    speed = np.hypot(steps.uo, steps.vo)
    if not speed.any() or (speed > MAX_MAGNITUDE).mean() > _MAX_IMPOSSIBLE_STEP_FRACTION:
        raise GeoDinoError(
            f"{source.name} has no recognised velocities or heights, and its positions do not move "
            "as one drifter's do; name yours with --variables uo=NAME,vo=NAME or sla=NAME, or the "
            "drifters' identifier with id=NAME."
        )
    logger.warning("%s has no velocities; they are derived from successive positions.", source.name)
    steps = _reject_rows(steps, speed > MAX_MAGNITUDE, "outlier", rejected)
    return _reject_rows(steps, steps.is_stranded, "stranded", rejected).drop(columns="is_stranded")


def _read_stated_errors(layout: PointLayout) -> np.ndarray:
    """Read the larger of the components' own error estimates in m/s, or 0."""
    errors = [np.zeros(layout.source.primary_variable.size)]
    for role in TOTAL.observed:
        variable = layout.roles[role]
        names = [pattern.format(variable.name) for pattern in _ERROR_NAME_PATTERNS]
        standard_name = f"{variable.attrs.get('standard_name')} standard_error"
        names += map(str, layout.dataset.cf.standard_names.get(standard_name, []))
        for name in find_variables(layout.dataset, names):
            error = layout.dataset[name]
            with suppress(ValueError):  # normalised errors have no unit of speed, and are not used
                factor = parse_unit_factor(get_units(error) or "1", "m/s")
                values = abs(layout.read_numbers(error)) * factor
                errors.append(np.where(values <= MAX_MAGNITUDE, values, 0))
    return np.max(errors, axis=0)


def _average_surface_bins(
    layout: PointLayout, table: pd.DataFrame, rejected: RejectionCounter
) -> pd.DataFrame:
    """Reduce each profile to the mean of its bins between the surface and `MAX_SURFACE_DEPTH`."""
    keys = [*POSITION, "platform"]
    if (depths := layout.read_depths()) is None:
        if (levels := layout.level_dims) and len(layout.sizes) > 1 and table.duplicated(keys).any():
            raise GeoDinoError(
                f"{layout.source.name} has velocities along {levels[0]!r} without their depths; "
                "name those with --variables depth=NAME, or select the top level."
            )
        return table
    table = table.assign(depth=depths[table.index]).drop_duplicates([*keys, "depth"], keep="last")
    table = _reject_rows(table, table.depth < 0, "above_surface", rejected)
    # A bin of unknown depth may be deep, unless no depth of the file is.
    is_deep = table.depth.fillna(table.depth.max()) > MAX_SURFACE_DEPTH
    table = _reject_rows(table, is_deep, "deep", rejected).drop(columns="depth")
    return table.groupby(keys, as_index=False, sort=False).mean()
