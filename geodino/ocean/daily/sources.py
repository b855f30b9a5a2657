"""A region's observations: from a directory that another program fills, or from Copernicus."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import HISTORY_DAYS, MARGIN_DEGREES
from geodino.ingest import copernicus, open_observations
from geodino.ingest.copernicus import NotYetPublished
from geodino.ingest.files import expand_input_paths, open_file
from geodino.ingest.variable_names import parse_naming
from geodino.ocean.daily.clock import get_current_time
from geodino.ocean.daily.settings import DailyConfig, Region

logger = logging.getLogger(__name__)


def open_input_directory(region: Region, settings: DailyConfig) -> tuple[xr.Dataset, int]:
    """Open a region's `input`, and log each file that has to be skipped.

    Returns:
        The canonical observations, which the caller closes, and the number of skipped files.
    """
    paths = _list_input_paths(region, settings)
    open_paths = partial(open_observations, variables=region.variables, mdt=region.mdt)
    errors: dict[Path, Exception] = {}
    try:
        observations = open_paths(paths)
    except Exception:  # a parser can fail in any way on a damaged file
        errors = _find_errors(paths, partial(open_file, naming=parse_naming(region.variables)))
        observations, errors = _open_valid_files(paths, errors, open_paths)
    for path, error in errors.items():
        logger.warning("Skipped %s: %s", path, error)
    if observations.attrs.get("sample"):
        raise GeoDinoError(f"{region.input} holds the bundled sample; give it real observations.")
    return observations, len(errors)


def _list_input_paths(region: Region, settings: DailyConfig) -> list[Path]:
    assert region.input
    try:
        return [path for path in expand_input_paths(region.input) if not settings.is_result(path)]
    except GeoDinoError:
        if not region.input.is_dir():
            raise
    idle_time = timedelta(seconds=get_current_time().timestamp() - region.input.stat().st_mtime)
    if idle_time.days > settings.max_age_days:
        raise GeoDinoError(
            f"{region.input} has been empty for {idle_time.days} days; check what fills it."
        )
    raise NotYetPublished(f"{region.input} holds no observations yet.")


def _open_valid_files(
    paths: Sequence[Path],
    errors: dict[Path, Exception],
    open_paths: Callable[[list[Path]], xr.Dataset],
) -> tuple[xr.Dataset, dict[Path, Exception]]:
    """Skip the unreadable files in `errors` and, if that is not enough, the invalid ones."""
    readable = [path for path in paths if path not in errors]
    with suppress(Exception):
        return open_paths(readable), errors
    invalid = _find_errors(readable, lambda path: open_paths([path]))
    valid = [path for path in readable if path not in invalid]
    if not valid:
        raise [*invalid.values(), *errors.values()][0]
    # A mean surface is valid only together with observations.
    errors = errors | _find_errors(list(invalid), lambda path: open_paths([path, valid[-1]]))
    errors |= {path: error for path, error in invalid.items() if path in errors}
    return open_paths([path for path in paths if path not in errors]), errors


def _find_errors(
    paths: Sequence[Path], open_path: Callable[[Path], xr.Dataset]
) -> dict[Path, Exception]:
    errors = {}
    for path in paths:
        try:
            open_path(path).close()
        except Exception as error:
            errors[path] = error
    return errors


class CopernicusProvider:
    """Downloads a region into a cache of its own, so that retention removes nothing else."""

    def __init__(self, name: str, settings: DailyConfig) -> None:
        region = settings.regions[name]
        job_id = hashlib.sha256(bytes(settings.output.resolve())).hexdigest()[:12]
        self.settings = settings
        self.request = copernicus.Request(
            product=region.product,
            box=copernicus.add_margin(region.get_box(name), MARGIN_DEGREES),
            directory=copernicus.get_cache_directory() / f"daily-{job_id}" / name,
        )

    def fetch_newest_day(self) -> date:
        """Return the product's newest day, from the catalogue alone."""
        return copernicus.fetch_newest_day(self.request, self.settings.timeout_minutes).date()

    def open_days(self, first: date, last: date) -> xr.Dataset:
        """Download and open all that forecasts from the start days `first` to `last` read."""
        start = first - timedelta(HISTORY_DAYS - 1)
        if self.settings.keep_days is not None:
            for path in self.request.directory.glob("*_????-??-??.nc"):
                if path.stem[-10:] < start.isoformat():
                    path.unlink()
        request = self.request.model_copy(update={"start": start, "end": last})
        return copernicus.open_request(request, self.settings.timeout_minutes)
