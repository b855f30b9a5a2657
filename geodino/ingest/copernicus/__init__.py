"""Sea level maps and altimeter tracks from the Copernicus Marine Service.

The toolbox has no overall timeout, may prompt, and reconfigures logging on import, so it runs only
in a worker process: `worker_process` starts `__main__`, which runs `plan` and `download`.
"""

from geodino.ingest.copernicus.cache import (
    TIMEOUT_MINUTES,
    download_request,
    fetch_newest_day,
    get_cache_directory,
)
from geodino.ingest.copernicus.mean_surface import find_default_mean_surface
from geodino.ingest.copernicus.request import NotYetPublished, Request, check_product
from geodino.ingest.copernicus.source import (
    add_margin,
    download_product,
    download_source,
    open_copernicus,
    open_default_observations,
    open_request,
)

__all__ = [
    "TIMEOUT_MINUTES",
    "NotYetPublished",
    "Request",
    "add_margin",
    "check_product",
    "download_product",
    "download_request",
    "download_source",
    "fetch_newest_day",
    "find_default_mean_surface",
    "get_cache_directory",
    "open_copernicus",
    "open_default_observations",
    "open_request",
]
