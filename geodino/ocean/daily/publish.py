"""One issue of one start day: archive its observations, forecast, and store the record."""

from datetime import date
from pathlib import Path

import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.geo.variables import HISTORY_DAYS, MARGIN_DEGREES
from geodino.ingest import intersect_with_coverage, open_observations, select
from geodino.ingest.copernicus import add_margin
from geodino.ingest.quality_control import describe_rejections
from geodino.ocean.daily.archive import FORECAST_FILE, RECORD, Archive, Run
from geodino.ocean.daily.clock import get_current_time
from geodino.ocean.daily.feed import Feed
from geodino.ocean.daily.settings import DailyConfig
from geodino.ocean.inference.forecast import run_forecast
from geodino.ocean.inference.io import write_forecast
from geodino.ocean.inference.options import ForecastOptions
from geodino.runtime.atomic_write import write_atomically
from geodino.runtime.formats import DAILY_OBSERVATIONS
from geodino.runtime.hashing import hash_json


def publish_issue(
    archive: Archive,
    settings: DailyConfig,
    box: Box,
    feed: Feed,
    start: date,
    *,
    is_backfill: bool,
    previous: Run | None = None,
) -> Run:
    """Forecast from one day, and store the result atomically.

    Args:
        archive: The region's directories.
        settings: The job's configuration.
        box: The configured box, with the region's name.
        feed: The observations, which include `start`.
        start: The start day.
        is_backfill: Whether a later day has arrived already.
        previous: The day's earlier issue, whose scores are kept.
    """
    covered = intersect_with_coverage(feed.observations, box)
    options = ForecastOptions(
        bbox=(covered.west, covered.east, covered.south, covered.north),
        date=pd.Timestamp(start),
        days=settings.days,
        members=settings.members,
        model=settings.model,
        device=settings.device,
        scheduler=settings.scheduler,
    )
    issue, observed = previous.issue + 1 if previous else 1, feed.days[start]
    with archive.stage_issue(start) as (directory, observations_path):
        outer = add_margin(box, MARGIN_DEGREES)
        window = select(feed.observations, outer, pd.Timestamp(start), screen=False)
        _write_observations(window, observations_path)
        # Only the archived copy is read from here on, so it is exactly the forecast's input.
        with open_observations(observations_path) as archived:
            forecast = run_forecast(archived.assign_attrs(feed.observations.attrs), options)
        forecast.attrs |= {"region": box.name, "caught_up": int(is_backfill), "issue": issue}
        write_forecast(forecast, directory / FORECAST_FILE)
        run = Run(
            start=start,
            issue=issue,
            issued_at=get_current_time(),
            caught_up=is_backfill,
            bbox=format_bbox(box),
            source=forecast.source,
            credit=forecast.credit,
            is_complete=observed.is_complete,
            has_complete_map=observed.is_complete and "maps" in observed.counts,
            rejections=describe_rejections(forecast.attrs),
            notices=feed.notices,
            options_digest=_hash_options(settings, box),
            digests=_get_digests(feed, start),
            map_digest=observed.map_digest,
            **previous.model_dump(include={"scores", "truth_counts", "maps"}) if previous else {},
        )
        (directory / RECORD).write_bytes(run.to_json().encode())
    return run


def needs_new_issue(run: Run, settings: DailyConfig, box: Box, feed: Feed) -> bool:
    """Whether the settings or any day of the input changed. A day that was deleted is no change."""
    if run.options_digest not in (None, _hash_options(settings, box)):
        return True
    return not _get_digests(feed, run.start).items() <= run.digests.items()


def format_bbox(box: Box) -> str:
    """Return west, east, south and north as text, which identifies the box in the scorecard."""
    return " ".join(f"{edge:g}" for edge in (box.west, box.east, box.south, box.north))


def _get_digests(feed: Feed, start: date) -> dict[date, str]:
    days = (day for day in feed.days if 0 <= (start - day).days < HISTORY_DAYS)
    return {day: feed.days[day].digest for day in days}


def _hash_options(settings: DailyConfig, box: Box) -> str:
    model_name = settings.model.name if settings.model else None
    return hash_json(format_bbox(box), settings.days, settings.members, model_name)


def _write_observations(window: xr.Dataset, path: Path) -> None:
    if not any("time" in variable.dims for variable in window.values()):
        window = window.drop_dims(["time", "latitude", "longitude"])  # points have no grid
    window = window.drop_encoding().assign_attrs(DAILY_OBSERVATIONS.attributes)
    encoding = {name: {"zlib": True, "complevel": 1} for name in window}
    try:
        with write_atomically(path) as staged:
            window.to_netcdf(staged, engine="netcdf4", encoding=encoding)
    except (OSError, RuntimeError) as error:  # the NetCDF library raises either on a full disk
        raise GeoDinoError(f"Cannot write in {path.parent} ({error}); check the disk.") from error
