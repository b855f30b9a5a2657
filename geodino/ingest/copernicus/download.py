"""Bring a directory of daily files up to date with Copernicus, in batches."""

import logging
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.ingest.copernicus.credentials import Credentials
from geodino.ingest.copernicus.maps import fetch_maps, fetch_mean_surface
from geodino.ingest.copernicus.plan import MULTI_YEAR, Assignment
from geodino.ingest.copernicus.request import MEAN_SURFACE_PRODUCT, NotYetPublished, Request
from geodino.ingest.copernicus.toolbox import DatasetMetadata, OutsideCoverage
from geodino.ingest.copernicus.tracks import fetch_tracks
from geodino.runtime.atomic_write import write_atomically
from geodino.runtime.formats import DOWNLOAD, identify_format
from geodino.runtime.netcdf import open_netcdf

logger = logging.getLogger(__name__)

# The age at which a near-real-time day is no longer re-issued. A map is re-issued after three and
# six days; a file of tracks has been seen re-issued after 21.
FINAL_MAP_AGE_DAYS = 7
FINAL_TRACK_AGE_DAYS = 28
BATCH_DAYS = 32
BATCH_SQUARE_DEGREE_DAYS = 2 * 360 * 180  # two global maps


def download_plan(
    request: Request, plan: list[Assignment], credentials: Credentials
) -> Iterator[Path | None]:
    """Download every day of `plan` that has no final file in `request.directory`.

    An optional dataset that is being updated, or does not reach the box, gives only the files that
    it already has. That is an error if the result is empty.

    Yields:
        The file of each planned day once it is up to date, or None for a day without samples.
    """
    errors: list[NotYetPublished | OutsideCoverage] = []
    has_file = False
    for assignment in plan:
        metadata, days = assignment.metadata, assignment.days
        paths = {day: request.get_path(metadata.versioned_id, day) for day in days}
        stale = days[[not _is_final(paths[day], metadata, day) for day in days]]
        logger.info(
            "%s, %s to %s: downloading %d of %d days.",
            *(metadata.dataset, days[0].date(), days[-1].date(), len(stale), len(days)),
        )
        yield from (paths[day] for day in days.difference(stale))
        for batch in _split_into_batches(stale, request.box):
            try:
                _download_batch(request, metadata, batch, credentials)
            except (NotYetPublished, OutsideCoverage) as error:
                if not assignment.is_optional:
                    raise
                errors.append(error)
                state = (
                    "is being updated" if isinstance(error, NotYetPublished) else "misses the box"
                )
                logger.warning("Continuing without %s, which %s.", metadata.dataset, state)
            yield from (paths[day] if paths[day].exists() else None for day in batch)
        has_file |= any(path.exists() for path in paths.values())
    if errors and not has_file:
        raise max(errors, key=lambda error: isinstance(error, NotYetPublished))


def _download_batch(
    request: Request, metadata: DatasetMetadata, days: pd.DatetimeIndex, credentials: Credentials
) -> None:
    fetch_days = fetch_tracks if metadata.has_tracks else fetch_maps
    if request.product_names == [MEAN_SURFACE_PRODUCT]:
        fetch_days = fetch_mean_surface
    by_day = fetch_days(metadata, request.box, days, credentials)
    for day, observations in by_day.items():
        _write_day(observations, request.get_path(metadata.versioned_id, day), metadata, day)
    if empty := [f"{day:%Y-%m-%d}" for day in days if day not in by_day]:
        logger.info("%s has no samples in the box on %s.", metadata.dataset, ", ".join(empty))


def _split_into_batches(days: pd.DatetimeIndex, box: Box) -> Iterator[pd.DatetimeIndex]:
    """Yield runs of consecutive days, short enough that memory does not grow with the period."""
    area = (box.east - box.west) * (box.north - box.south)
    length = max(1, min(BATCH_DAYS, int(BATCH_SQUARE_DEGREE_DAYS / area)))
    runs = days.groupby(days - pd.to_timedelta(range(len(days)), unit="D"))
    for run in runs.values():
        yield from (run[first : first + length] for first in range(0, len(run), length))


def _is_final(path: Path, metadata: DatasetMetadata, day: pd.Timestamp) -> bool:
    """Return whether the file is readable, and was fetched after its day's last re-issue."""
    try:
        with open_netcdf(path, decode_cf=False) as stored:
            attributes = stored.attrs
    except OSError:
        return False
    if identify_format(attributes) != DOWNLOAD:
        raise GeoDinoError(f"{path} exists, and Geo-DINO did not download it; move it elsewhere.")
    if not attributes.get("settled"):
        return False
    # Release 0.1 set `settled` on tracks after 7 days, so the time of download is checked too.
    return _is_past_reissue(metadata, day, pd.Timestamp(attributes["date_created"][:10]))


def _is_past_reissue(metadata: DatasetMetadata, day: pd.Timestamp, now: pd.Timestamp) -> bool:
    final_age_days = FINAL_TRACK_AGE_DAYS if metadata.has_tracks else FINAL_MAP_AGE_DAYS
    return MULTI_YEAR in metadata.dataset or (now - day).days >= final_age_days


def _write_day(
    observations: xr.Dataset, path: Path, metadata: DatasetMetadata, day: pd.Timestamp
) -> None:
    doi = f"; https://doi.org/{metadata.doi}" if metadata.doi else ""
    observations.attrs = DOWNLOAD.attributes | {
        "settled": int(_is_past_reissue(metadata, day, metadata.last_day)),
        "source": f"Copernicus Marine {metadata.versioned_id}",
        "credit": f"Generated using E.U. Copernicus Marine Service Information{doi}",
        "date_created": f"{pd.Timestamp.now('UTC'):%Y-%m-%dT%H:%M:%SZ}",
    }
    encoding = {name: {"zlib": True, "complevel": 1} for name in observations.data_vars}
    with write_atomically(path) as staged:
        observations.to_netcdf(staged, engine="netcdf4", encoding=encoding)
