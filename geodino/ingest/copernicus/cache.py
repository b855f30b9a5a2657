"""Run requests from the calling process, and locate the user's cache of downloads."""

from contextlib import suppress
from pathlib import Path

import pandas as pd
from platformdirs import user_cache_path, user_state_path

from geodino.errors import GeoDinoError
from geodino.ingest.copernicus.credentials import require_credentials
from geodino.ingest.copernicus.request import Request, check_product
from geodino.ingest.copernicus.worker_process import download_in_worker, run_worker_process

TIMEOUT_MINUTES = 15.0


def download_request(request: Request, timeout_minutes: float = TIMEOUT_MINUTES) -> list[Path]:
    """Download what `request.directory` lacks, and return all the files of the period."""
    check_product(request.product)  # an unknown name is refused before credentials are needed
    if not timeout_minutes > 0:
        raise GeoDinoError(f"`deadline_minutes` must be positive; got {timeout_minutes:g}.")
    if not (paths := download_in_worker(request, require_credentials(), timeout_minutes)):
        raise GeoDinoError(
            f"Copernicus delivered no {request.product} samples in {request.box} on those days; "
            "widen the box or the period, or try later."
        )
    with suppress(OSError):  # the home directory may be read-only
        _get_marker_path().parent.mkdir(parents=True, exist_ok=True)
        _get_marker_path().touch()
    return paths


def fetch_newest_day(request: Request, timeout_minutes: float) -> pd.Timestamp:
    """Return the day on which `request` would end. It reads only the catalogue, so it can poll."""
    require_credentials()  # report missing credentials before a download needs them
    [plan] = run_worker_process(request, None, timeout_minutes)
    return pd.Timestamp(plan["last_day"])


def has_downloaded() -> bool:
    """Return whether this user has ever downloaded from Copernicus."""
    return _get_marker_path().exists() or get_cache_directory().exists()


def get_cache_directory() -> Path:
    """Return the directory of downloads, which may be emptied at any time between runs."""
    return user_cache_path("geodino") / "copernicus"


def _get_marker_path() -> Path:
    """Return the file that records a past download, even after the cache is emptied."""
    return user_state_path("geodino") / "copernicus-used"
