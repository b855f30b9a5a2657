"""Upgrading a site that release 0.1 wrote. Each step can be repeated after a crash."""

import logging
import shutil
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np

from geodino.geo.regions import Box, get_grid_box
from geodino.ingest import list_observed_days, open_observations
from geodino.ocean.daily.archive import (
    DATE_GLOB,
    FORECAST_FILE,
    OBSERVATIONS,
    RECORD,
    Archive,
    Run,
    read_record,
)
from geodino.ocean.daily.feed import summarise_day
from geodino.ocean.daily.publish import format_bbox
from geodino.ocean.daily.scorecard import LATE_DATA_DAYS
from geodino.ocean.inference.io import open_forecast
from geodino.runtime.atomic_write import write_atomically
from geodino.runtime.formats import DAILY_RUN

logger = logging.getLogger(__name__)

BOX_TOLERANCE_DEGREES = 0.5  # between a configured box and the edges of its grid


def move_served_observations(output_directory: Path, archive_directory: Path) -> bool:
    """Move every region's observations out of the served directory; return whether any moved."""
    paths = output_directory.glob(f"*/{DATE_GLOB}/{OBSERVATIONS}")
    served = [path for path in paths if path.with_name(RECORD).exists()]
    for path in served:
        # The two directories can be on different file systems.
        with write_atomically(archive_directory / path.relative_to(output_directory)) as staged:
            shutil.copy2(path, staged)
        path.unlink()
    if served:
        logger.info("Moved %d observation files to %s.", len(served), archive_directory)
    return bool(served)


def upgrade_records(archive: Archive, box: Box) -> bool:
    """Rewrite a region's records of version 1, and return whether there were any.

    Args:
        archive: The region's directories, with the observations in the private one.
        box: The configured box.
    """
    records = {path: read_record(path) for path in archive.list_record_paths()}
    paths = [path for path in records if DAILY_RUN.check_version(records[path], path) == 1]
    if not paths:
        return False
    labels = _infer_bboxes(list(records), box)
    for index, path in enumerate(reversed(paths)):
        record = records[path]
        issued_at = datetime.fromtimestamp(int(path.stat().st_mtime), UTC)
        run = Run.model_validate(
            record | {"issued_at": issued_at, "bbox": labels[path.parent.name]}
        )
        run.scores = [row | {"bbox": labels.get(row["start"], run.bbox)} for row in run.scores]
        is_current = index < LATE_DATA_DAYS and run.bbox == format_bbox(box)
        if is_current and archive.get_observations_path(run.start).exists():
            _add_digests(run, archive, box)
        archive.write_record(run)
    return True


def _infer_bboxes(record_paths: list[Path], box: Box) -> dict[str, str]:
    """Label each day with its box, which version 1 did not store, from its forecast's grid.

    The newest grid stands for `box` if it lies within it. A pruned day takes the next one's label.
    """
    labels, label, current = {}, format_bbox(box), None
    configured = _get_edges(box)
    for path in reversed(record_paths):
        if path.with_name(FORECAST_FILE).exists():
            with open_forecast(path.with_name(FORECAST_FILE)) as forecast:
                grid_box = get_grid_box(forecast)
            edges = _get_edges(grid_box)
            if current is None:
                is_inside = ((edges - configured) * [1, -1, 1, -1] >= -BOX_TOLERANCE_DEGREES).all()
                current = edges if is_inside else configured
            is_same = abs(edges - current).max() <= BOX_TOLERANCE_DEGREES
            label = format_bbox(box if is_same else grid_box)
        labels[path.parent.name] = label
    return labels


def _get_edges(box: Box) -> np.ndarray:
    return np.array([box.west, box.east, box.south, box.north])


def _add_digests(run: Run, archive: Archive, box: Box) -> None:
    """Record what the run was made from, so that unchanged input gives no new issue or score."""
    with open_observations(archive.get_observations_path(run.start)) as archived:
        days: list[date] = list(list_observed_days(archived).date)
        run.digests = {day: summarise_day(archived, box, day).digest for day in days}
        observed = summarise_day(archived, box, run.start)
    run.map_digest, run.truth_counts = observed.map_digest, observed.counts
    run.has_complete_map = "maps" in observed.counts
