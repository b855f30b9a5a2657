"""A region's stored runs: a served directory and a private one for each start day.

Everything else that is published is derived from those, so a killed run needs no repair.
"""

import filecmp
import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from geodino.errors import GeoDinoError
from geodino.ocean.daily.clock import get_current_date
from geodino.ocean.daily.settings import EXPORT_SUFFIXES
from geodino.runtime.atomic_write import STAGING_SUFFIX, write_atomically
from geodino.runtime.formats import DAILY_RUN, EXPORT, Format
from geodino.runtime.outputs import identify_file

logger = logging.getLogger(__name__)

RECORD, FORECAST_FILE, OBSERVATIONS = "run.json", "forecast.nc", "observations.nc"
LATEST, SCORECARD, OUTLOOK, VIEW = "latest.nc", "scorecard.csv", "outlook.json", "view"
DATE_GLOB = "????-??-??"
_PENDING = ".pending"
_FIRST_START = ".first-start"


class Run(BaseModel):
    """The record of one start day. It outlives the day's other files, and so do its scores.

    Attributes:
        issue: 1, and one more for each forecast that replaced an earlier one of this day.
        caught_up: Whether it was made after a later day had arrived.
        bbox: The configured west, east, south and north, as text.
        is_complete: Whether the day's observations have all arrived.
        has_complete_map: Whether the forecast started from a complete map.
        rejections: What quality control removed from the forecast's input, as text.
        notices: The other input faults that were known at the issue.
        options_digest: A digest of the settings that change the forecast.
        digests: A digest of each day of the forecast's input.
        map_digest: A digest of the start day's map.
        truth_counts: The number of values behind `scores`, by kind of truth.
        scores: The scorecard's rows for earlier forecasts, against this day.
        maps: The images that release 0.1 drew.
    """

    start: date
    issue: int = 1
    issued_at: datetime
    caught_up: bool
    bbox: str
    source: str
    credit: str
    is_complete: bool = True
    has_complete_map: bool = True
    rejections: str = ""
    notices: list[str] = []
    options_digest: str | None = None
    digests: dict[date, str] = {}
    map_digest: str | None = None
    truth_counts: dict[str, int] = {}
    scores: list[dict[str, Any]] = []
    maps: list[str] = []

    def to_json(self) -> str:
        """Serialise the record with its format's name and version."""
        return json.dumps(DAILY_RUN.attributes | json.loads(self.model_dump_json()), indent=1)


@dataclass(frozen=True)
class Archive:
    """One region's directories. `directory` is served, and `private_directory` is not."""

    directory: Path
    private_directory: Path

    def get_path(self, start: date, name: str = "") -> Path:
        """Return the served directory of a start day, or the file `name` in it."""
        return self.directory / str(start) / name

    def get_observations_path(self, start: date) -> Path:
        """Return the private file of the observations that a day's forecast was made from."""
        return self.private_directory / str(start) / OBSERVATIONS

    def list_record_paths(self) -> list[Path]:
        """Return the record of each start day, oldest first."""
        return sorted(self.directory.glob(f"{DATE_GLOB}/{RECORD}"))

    def read_runs(self) -> list[Run]:
        """Return the runs up to today, oldest first. Release 0.1 could publish later dates."""
        runs = (Run.model_validate(read_record(path)) for path in self.list_record_paths())
        return [run for run in runs if run.start <= get_current_date()]

    def write_record(self, run: Run) -> bool:
        """Store `run`, and return whether its file changed."""
        return write_if_changed(self.get_path(run.start, RECORD), run.to_json())

    def update_first_start(self) -> date | None:
        """Return the earliest day ever published, which is stored in case it is deleted."""
        path = self.directory / _FIRST_START
        names = [record.parent.name for record in self.list_record_paths()[:1]]
        names += [path.read_text(encoding="utf-8")] if path.exists() else []
        if not names:
            return None
        write_if_changed(path, min(names))
        return date.fromisoformat(min(names))

    @contextmanager
    def stage_issue(self, start: date) -> Iterator[tuple[Path, Path]]:
        """Yield a directory for an issue's served files, and a path for its observations.

        One rename commits them. `apply_pending_issues` then moves them to their final paths, in
        this run or, after a crash, in the next.
        """
        if not self.get_path(start, RECORD).exists():
            check_replaceable(self.get_path(start))
        with write_atomically(self.directory / f".{start}{_PENDING}") as staged:
            staged.mkdir()
            yield staged, self.get_observations_path(start).with_name(f"{_PENDING}.nc")
        self.apply_pending_issues()

    def apply_pending_issues(self) -> None:
        """Move committed issues to their final paths. Other files in a day's directory stay."""
        for pending in self.directory.glob(f".{DATE_GLOB}{_PENDING}"):
            start = date.fromisoformat(pending.stem[1:])
            observations = self.get_observations_path(start)
            if (staged := observations.with_name(f"{_PENDING}.nc")).exists():
                staged.replace(observations)
            if not self.get_path(start).exists():
                pending.replace(self.get_path(start))
                continue
            for path in self.list_exports(start):
                path.unlink()
            for name in (FORECAST_FILE, RECORD):
                if (pending / name).exists():
                    (pending / name).replace(self.get_path(start, name))
            pending.rmdir()

    def list_exports(self, start: date) -> list[Path]:
        """Return the exports of a day's forecast that Geo-DINO wrote."""
        forecast = self.get_path(start, FORECAST_FILE)
        paths = map(forecast.with_suffix, EXPORT_SUFFIXES.values())
        return [path for path in paths if identify_file(path) == EXPORT]

    def update_latest(self, path: Path, file_format: Format) -> bool:
        """Copy a day's file to `latest.*`, and return whether that changed.

        A copy, unlike a link, survives every file system and upload.
        """
        latest = (self.directory / LATEST).with_suffix(path.suffix)
        if latest.exists() and filecmp.cmp(path, latest):
            return False
        if identify_file(latest) != file_format:
            check_replaceable(latest)
        with write_atomically(latest) as staged:
            shutil.copy2(path, staged)
        return True

    def prune(self, runs: list[Run], keep_days: int) -> bool:
        """Delete the large files of old runs, and return whether there were any.

        The last `keep_days + 1` runs stay whatever their dates, so no date can empty the archive.
        """
        cutoff = runs[-1].start - timedelta(keep_days)
        paths = []
        for run in runs[: -keep_days - 1]:
            names = (FORECAST_FILE, OUTLOOK, VIEW, *(Path(name).name for name in run.maps))
            if run.start < cutoff:
                paths += [self.get_path(run.start, name) for name in names]
                paths += [self.get_observations_path(run.start), *self.list_exports(run.start)]
        paths = list(filter(Path.exists, paths))
        for path in paths:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if paths:
            logger.info("%s: deleted the files from before %s.", self.directory.name, cutoff)
        return bool(paths)


def read_record(path: Path) -> dict[str, Any]:
    """Read a run.json of any supported version."""
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise GeoDinoError(f"{path} is damaged; move that day's directory away.") from error
    DAILY_RUN.check_version(record, path)
    return record


def write_if_changed(path: Path, text: str) -> bool:
    """Write `text` atomically unless the file holds it already, and return whether it did."""
    if path.exists() and path.read_bytes() == text.encode():
        return False
    with write_atomically(path) as staged:
        staged.write_bytes(text.encode())
    return True


def check_replaceable(path: Path, marker: str | None = None) -> None:
    """Raise GeoDinoError if `path` exists, unless it is a text file that contains `marker`."""
    if path.exists() and not (marker and marker.encode() in path.read_bytes()):
        raise GeoDinoError(f"{path} is not this job's; move it, or choose another output.")


def clear_staging(directory: Path) -> None:
    """Remove the staging directories of killed runs. The caller must hold the job's lock."""
    for parent in ("", f"{DATE_GLOB}/"):
        for staging_directory in directory.glob(f"{parent}.????????{STAGING_SUFFIX}"):
            shutil.rmtree(staging_directory, ignore_errors=True)
