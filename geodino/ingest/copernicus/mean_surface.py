"""The default mean dynamic topography: `adt` less `sla` of one global Copernicus map."""

import logging
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from geodino.errors import GeoDinoError
from geodino.geo.regions import REGIONS
from geodino.ingest.copernicus.cache import TIMEOUT_MINUTES, download_request, get_cache_directory
from geodino.ingest.copernicus.credentials import find_credentials
from geodino.ingest.copernicus.request import MEAN_SURFACE_PRODUCT, Request
from geodino.runtime.formats import DOWNLOAD
from geodino.runtime.outputs import check_output, identify_file, write_output

logger = logging.getLogger(__name__)

FILE_NAME = "mdt.nc"


def find_default_mean_surface() -> Path | None:
    """Return the cached global file, downloading it once if there is a login; otherwise None."""
    path = get_cache_directory() / FILE_NAME
    if identify_file(path) == DOWNLOAD:
        return path
    if find_credentials() is None:
        return None
    logger.info("Downloading a mean dynamic topography, once, to make anomalies absolute.")
    request = Request(product=MEAN_SURFACE_PRODUCT, box=REGIONS["global"], directory=path.parent)
    return download_mean_surface(request, None)


def download_mean_surface(
    request: Request, output: Path | None, timeout_minutes: float = TIMEOUT_MINUTES
) -> Path:
    """Download a mean dynamic topography. A global one also becomes the cached default.

    Args:
        request: The box, and in `end` the day of the map. Its directory is not used.
        output: A .nc file, or the directory of `FILE_NAME`. None writes only the cache.
        timeout_minutes: The timeout of the download.

    Returns:
        The file, which holds `mdt` in m on (latitude, longitude).
    """
    box = request.box
    is_global = box.east - box.west >= 360 and box.north - box.south >= 180
    paths = [get_cache_directory() / FILE_NAME] if is_global else []
    if output:
        paths.append(output if output.suffix.lower() == ".nc" else output / FILE_NAME)
        check_output(paths[-1], DOWNLOAD)
    if not paths:
        raise GeoDinoError("Only a global mdt is cached; give --output, or no region and no bbox.")
    with TemporaryDirectory() as directory:
        request = request.model_copy(update={"directory": Path(directory)})
        [downloaded] = download_request(request, timeout_minutes)
        for path in paths:
            with write_output(path, DOWNLOAD, overwrite=True) as staged:
                shutil.copyfile(downloaded, staged)
    return paths[-1]
