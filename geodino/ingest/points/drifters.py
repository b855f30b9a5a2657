"""Daily means of drifters and moorings. No later day changes an earlier one."""

import numpy as np
import pandas as pd
import scipy  # imports its submodules at first use, which maps never reach

from geodino.geo.earth import METRES_PER_DEGREE
from geodino.geo.regions import wrap_longitude
from geodino.ingest.quality_control import compute_positions, find_neighbours

_MAX_DRIFT_SPEED = 4.0  # m/s
_MAX_PREDICTION_ERROR_M = 3e3  # between a fix and where an earlier fix's drifter was expected
_SHIP_SEGMENT_M = 20e3


def compute_daily_means(fixes: pd.DataFrame) -> pd.DataFrame:
    """Average each platform over each UTC day, which removes most tidal and inertial motion.

    Args:
        fixes: A table as `read_velocities` returns it, in order of time.

    Returns:
        A row for each platform and day, without `platform` and `weight`. A ship under way gives
        a row for each `_SHIP_SEGMENT_M` of its track.
    """
    fixes = fixes.reset_index(drop=True)
    day = fixes.time.dt.floor("D")
    named = fixes.groupby([day, fixes.platform]).ngroup()
    # Two files may each have a "drifter 1".
    is_shared = find_jumps(fixes, named).groupby(named).transform("any")
    track = np.full(len(fixes), -1)
    if (is_unidentified := ((fixes.platform == "") | is_shared).to_numpy()).any():
        track[is_unidentified] = _assign_track_ids(fixes[is_unidentified])
    group = fixes.groupby([named, track]).ngroup()
    group = fixes.groupby([group, _split_ship_tracks(fixes, group)]).ngroup()
    origin = fixes.longitude.groupby(group).transform("first")
    values = fixes.drop(columns=["platform", "weight"]).assign(
        time=(fixes.time - day).dt.total_seconds(),
        longitude=wrap_longitude(fixes.longitude, origin - 180),
    )
    totals = values.mul(fixes.weight, axis=0).groupby(group).sum()
    means = totals.div(fixes.weight.groupby(group).sum(), axis=0)
    time = day.groupby(group).first() + pd.to_timedelta(means.time.round(3) // 1, unit="s")
    return means.assign(time=time, longitude=wrap_longitude(means.longitude))


def find_jumps(fixes: pd.DataFrame, group: pd.Series) -> pd.Series:
    """Find the fixes that no drifter could reach from the previous fix of their `group`."""
    distance, seconds = _measure_steps(fixes, group)
    return distance > _MAX_PREDICTION_ERROR_M + _MAX_DRIFT_SPEED * seconds.abs()


def _measure_steps(fixes: pd.DataFrame, group: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Measure the metres and seconds from each fix's predecessor in its group."""
    steps = pd.DataFrame(compute_positions(fixes), fixes.index).groupby(group).diff()
    return (steps**2).sum(axis=1) ** 0.5, fixes.time.groupby(group).diff().dt.total_seconds()


def _split_ship_tracks(fixes: pd.DataFrame, group: pd.Series) -> pd.Series:
    """Number the segments of platforms that travel much further than their current carries them."""
    distance, seconds = _measure_steps(fixes, group)
    drift = (np.hypot(fixes.uo, fixes.vo) * seconds).groupby(group).transform("sum")
    is_under_way = distance.groupby(group).transform("sum") > 2 * (drift + _SHIP_SEGMENT_M)
    return (distance.groupby(group).cumsum() // _SHIP_SEGMENT_M).where(is_under_way, 0)


def _assign_track_ids(fixes: pd.DataFrame) -> np.ndarray:
    """Link each fix to the earlier one of its day whose motion best predicts it, if any does."""
    seconds = fixes.time.to_numpy().astype("datetime64[s]").astype(float)
    day = fixes.time.to_numpy().astype("datetime64[D]").astype(np.int64)
    latitude, longitude = fixes.latitude.to_numpy(), fixes.longitude.to_numpy()
    velocity = fixes.uo.to_numpy() + 1j * fixes.vo.to_numpy()
    rows = np.arange(len(fixes))
    fix, neighbours = rows[:, None], find_neighbours(fixes, day, rows)[1]
    other = np.where(neighbours < len(fixes), neighbours, fix)
    east = wrap_longitude(longitude[fix] - longitude[other]) * np.cos(np.radians(latitude[fix]))
    displacement = (east + 1j * (latitude[fix] - latitude[other])) * METRES_PER_DEGREE
    elapsed = seconds[fix] - seconds[other]
    drift = (velocity[fix] + velocity[other]) / 2 * elapsed
    error = np.minimum(abs(displacement - drift), abs(displacement))  # a mooring does not move
    error[elapsed <= 0] = np.inf
    is_linked = error.min(axis=1) < _MAX_PREDICTION_ERROR_M
    parent = np.where(is_linked, other[rows, error.argmin(axis=1)], rows)
    first_here = pd.Series(rows).groupby([day, latitude, longitude]).transform("first").to_numpy()
    parent = np.where(first_here != rows, first_here, parent)  # a mooring, or a radar's cell
    links = scipy.sparse.coo_array((np.ones(rows.size), (rows, parent)), shape=(rows.size,) * 2)
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]
