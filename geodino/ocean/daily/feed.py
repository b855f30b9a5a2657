"""Which days a region's observations cover, which are complete, and which are faulty."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box, wrap_longitude
from geodino.geo.variables import MARGIN_DEGREES, detect_variable_set
from geodino.ingest import list_observed_days, select
from geodino.ingest.copernicus import add_margin
from geodino.ocean.daily.clock import get_current_date
from geodino.runtime.hashing import DIGEST_LENGTH

logger = logging.getLogger(__name__)

REFERENCE_DAYS = 7  # a day's count is compared with the median of this many days before it
COMPLETE_MAP_FRACTION = 0.9
COMPLETE_POINT_FRACTION = 0.5
MAX_DELAY_DAYS = 3  # a day that is this far behind the newest is complete with what it has
MISTYPED_GAP_DAYS = 300

_POINT_KINDS = {"obs_adt": "tracks", "obs_sla": "tracks", "obs_uo": "drifters"}


@dataclass(frozen=True)
class ObservedDay:
    """One day of a feed.

    Attributes:
        counts: The positive numbers of values in the box: "maps", "tracks" and "drifters".
        digest: A digest of the values in the box and its margin.
        map_digest: A digest of the map in the box, if there is one.
        is_zero: Whether that map is zero everywhere.
        is_complete: Whether the day can serve as truth.
    """

    counts: dict[str, int]
    digest: str
    map_digest: str | None = None
    is_zero: bool = False
    is_complete: bool = False


@dataclass(frozen=True)
class Feed:
    """A region's usable observations.

    Attributes:
        observations: Canonical observations, without the rejected maps and points.
        days: The recent days with a value in the box, oldest first.
        rejected_maps: The reason for each rejected map, by day.
        notices: One sentence for each fault, with no file name, for the page.
    """

    observations: xr.Dataset
    days: dict[date, ObservedDay]
    rejected_maps: dict[date, str]
    notices: list[str]


def inspect_feed(
    observations: xr.Dataset,
    box: Box,
    *,
    last_day: date | None,
    day_count: int,
    published_maps: Mapping[date, str],
) -> Feed:
    """Find the usable days of a feed.

    Args:
        observations: Canonical observations.
        box: The region, without its margin.
        last_day: A start day that must be inspected even if it is long before the newest.
        day_count: The number of days to inspect before the newest, or before `last_day`.
        published_maps: The `map_digest` of each published day, which the input may have lost.
    """
    observations, notices = _drop_misdated_values(observations, box)
    days: dict[date, ObservedDay] = {}
    rejected: dict[date, str] = {}
    newest = None
    for day in list_observed_days(observations).date[::-1]:
        if newest and last_day and day > last_day:
            continue
        if newest and (min(newest, last_day or newest) - day).days > day_count:
            break
        try:
            days[day] = summarise_day(observations, box, day)
        except GeoDinoError as error:  # maps are lazy, so a damaged chunk fails only here
            logger.warning("%s: %s", box.name, error)
            rejected[day] = "it could not be read"
            continue
        newest = newest or (day if days[day].counts else None)

    repeated, is_static = _find_repeated_maps(days, published_maps)
    if is_static and repeated:
        notices.append("The input's map is the same on every day, so no forecast is scored.")
    else:
        rejected |= {day: f"it is a copy of the map of {first}" for day, first in repeated.items()}
    rejected |= {day: "it is zero everywhere" for day in days if days[day].is_zero}
    if rejected:
        observations = observations.drop_sel(time=pd.to_datetime(list(rejected)))
        days |= {day: summarise_day(observations, box, day) for day in rejected}
    notices += [f"The map of {day} was rejected: {rejected[day]}." for day in sorted(rejected)]

    days = {day: days[day] for day in sorted(days) if days[day].counts}
    days = {
        day: replace(
            observed, is_complete=_is_complete(day, days) and not (is_static and day in repeated)
        )
        for day, observed in days.items()
    }
    return Feed(observations, days, rejected, notices)


def summarise_day(observations: xr.Dataset, box: Box, day: date) -> ObservedDay:
    """Count and hash one day's canonical observations, before quality control."""
    start = pd.Timestamp(day)
    window = select(
        observations, add_margin(box, MARGIN_DEGREES), start, history_days=1, screen=False
    )
    inner = select(window, box, start, history_days=1, screen=False)
    names = [name for name in detect_variable_set(window).observed if name in window]
    points = [name for name in _POINT_KINDS if name in window]
    counts = {_POINT_KINDS[name]: int(inner[name].count()) for name in points}
    counts["maps"] = int(inner[names[0]].count()) if names else 0
    counts = {kind: count for kind, count in counts.items() if count}
    hashed = [*names, *points, *(name for name in ("obs_vo", "obs_latitude") if name in window)]
    if "maps" not in counts:
        return ObservedDay(counts, _hash_values(window, hashed))
    is_zero = not any(np.nan_to_num(inner[name].values).any() for name in names)
    return ObservedDay(counts, _hash_values(window, hashed), _hash_values(inner, names), is_zero)


def _hash_values(window: xr.Dataset, names: list[str]) -> str:
    digest = hashlib.sha256()
    for values in (window[name].values for name in names):
        digest.update(values[np.isfinite(values)].astype(np.float32).tobytes())
    return digest.hexdigest()[:DIGEST_LENGTH]


def _drop_misdated_values(observations: xr.Dataset, box: Box) -> tuple[xr.Dataset, list[str]]:
    """Drop what is dated after today, and the points that are outside the margin or mistyped."""
    today = np.datetime64(get_current_date())
    map_days = np.array([], today.dtype)
    if "time" in observations.dims:  # a model's own forecast days are no fault, so no notice
        observations = observations.isel(time=observations.time.values <= today)
        map_days = observations.time.values.astype(today.dtype)
    if "obs" not in observations.dims:
        return observations, []
    outer = add_margin(box, MARGIN_DEGREES)
    latitude, longitude = observations.obs_latitude.values, observations.obs_longitude.values
    is_near = (latitude >= outer.south) & (latitude <= outer.north)
    is_near &= wrap_longitude(longitude, outer.west) <= outer.east
    point_days = observations.obs_time.values.astype(today.dtype)

    counts = dict(zip(*np.unique(point_days[is_near], return_counts=True), strict=True))
    counts |= dict.fromkeys(map_days, np.inf)
    misdated, previous = [], None
    for day in sorted(counts):
        is_mistyped = (
            previous is not None
            and day - previous > np.timedelta64(MISTYPED_GAP_DAYS, "D")
            and counts[day] < COMPLETE_POINT_FRACTION * counts[previous]
        )
        if day > today or is_mistyped:
            misdated.append(day)
        else:
            previous = day
    is_misdated = is_near & np.isin(point_days, np.array(misdated, today.dtype))
    notice = (
        f"Observations with an implausible date were rejected: {is_misdated.sum():,}, "
        f"dated up to {max(misdated, default='')}."
    )
    return observations.isel(obs=is_near & ~is_misdated), [notice] if misdated else []


def _find_repeated_maps(
    days: Mapping[date, ObservedDay], published_maps: Mapping[date, str]
) -> tuple[dict[date, date], bool]:
    """Return the day that each copied map first had, and whether the map has never changed.

    A map that has never changed is a static field, such as a climatology, and not a stuck feed.
    """
    digests = dict(published_maps) | {
        day: each.map_digest for day, each in days.items() if each.map_digest and not each.is_zero
    }
    first_days = {digests[day]: day for day in sorted(digests, reverse=True)}
    repeated = {day: first_days[digests[day]] for day in days if day in digests}
    return {day: first for day, first in repeated.items() if first < day}, len(first_days) == 1


def _is_complete(day: date, days: Mapping[date, ObservedDay]) -> bool:
    """With maps, a day needs its map. With only points, it must have ended and have enough."""
    if day <= max(days) - timedelta(MAX_DELAY_DAYS):
        return True
    counts = days[day].counts
    earlier = [days[other].counts for other in days if 0 < (day - other).days <= REFERENCE_DAYS]
    map_counts = [each["maps"] for each in earlier if "maps" in each]
    if map_counts or "maps" in counts:
        return bool(counts.get("maps", 0) >= COMPLETE_MAP_FRACTION * np.median(map_counts or 0))
    median_count = np.median([sum(each.values()) for each in earlier] or 0)
    has_enough_points = sum(counts.values()) >= COMPLETE_POINT_FRACTION * median_count
    return bool(has_enough_points) and day < get_current_date()
