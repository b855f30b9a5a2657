"""Copernicus as a source of observations, and the choice between it and the bundled sample."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import REGIONS, Box, resolve_box
from geodino.geo.variables import MARGIN_DEGREES
from geodino.ingest.copernicus.cache import (
    TIMEOUT_MINUTES,
    download_request,
    get_cache_directory,
    has_downloaded,
)
from geodino.ingest.copernicus.credentials import (
    LOGIN_INSTRUCTIONS,
    find_credentials,
)
from geodino.ingest.copernicus.mean_surface import download_mean_surface
from geodino.ingest.copernicus.request import (
    MEAN_SURFACE_PRODUCT,
    Request,
    check_product,
    get_versioned_id,
)
from geodino.ingest.open import open_observations, open_sample
from geodino.ingest.times import DateLike, parse_day
from geodino.ingest.variable_names import Naming

logger = logging.getLogger(__name__)


def open_default_observations(
    source: str | None, box: Box | None, date: DateLike | None = None
) -> xr.Dataset:
    """Open the observations of a forecast that has no input files.

    Args:
        source: "sample", "copernicus" (its maps), or a product such as "maps+tracks". None means
            the sample if this user has no login and has never downloaded, and otherwise the maps.
        box: The forecast's box, without its margin. None is the globe.
        date: The start day. None is the newest.

    Returns:
        Canonical observations.
    """
    if source == "sample":
        return open_sample()
    if source is None and find_credentials() is None:
        if has_downloaded():
            raise GeoDinoError(
                f"The Copernicus login used here before is gone; {LOGIN_INSTRUCTIONS}, "
                "or ask for --source sample."
            )
        logger.info("No Copernicus login found. For today's ocean, %s.", LOGIN_INSTRUCTIONS)
        return open_sample()
    return open_request(_build_source_request(source or "copernicus", box, date))


def download_source(source: str, box: Box | None, date: DateLike | None = None) -> list[Path]:
    """Download the files of `open_default_observations`, to be opened with the user's own."""
    if source == "sample":
        raise GeoDinoError("--source sample cannot be joined with --input; give only one.")
    if box is None:
        raise GeoDinoError("--source with --input needs --region or --bbox, the box to download.")
    return download_request(_build_source_request(source, box, date))


def open_copernicus(
    region: str | None = None,
    bbox: Sequence[float] | None = None,
    *,
    start: DateLike | None = None,
    end: DateLike | None = None,
    product: str = "maps",
    margin: float = 0,
    deadline_minutes: float = TIMEOUT_MINUTES,
    variables: Naming | None = None,
) -> xr.Dataset:
    """Download Copernicus observations into the user's cache, and open them.

    Args:
        region: A region's name, such as "kuroshio". The default is the globe.
        bbox: West, east, south and north in degrees, in place of `region`.
        start: The first day. The default gives the 14 days that a forecast uses.
        end: The last day. The default is the newest.
        product: A product's name, such as "maps", "tracks" or "maps+tracks", or a dataset's ID.
        margin: Degrees added on every side of the box.
        deadline_minutes: The timeout of the whole download.
        variables: The variables to use, such as "adt"; see `open_observations`.

    Returns:
        Canonical observations: maps on (time, latitude, longitude), tracks on (obs).
    """
    box = resolve_box(region, bbox)
    request = _build_request(product, box, margin, start, end, get_cache_directory())
    return open_request(request, deadline_minutes, variables)


def download_product(
    region: str | None = None,
    bbox: Sequence[float] | None = None,
    *,
    output: str | Path | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    product: str = "maps",
    margin: float = 0,
    deadline_minutes: float = TIMEOUT_MINUTES,
) -> list[Path]:
    """Bring a directory of daily files up to date. Other arguments are as in `open_copernicus`.

    Args:
        output: The directory. For the product "mdt" it may be a .nc file, or None for the cache.

    Returns:
        The files of the period.
    """
    box, path = resolve_box(region, bbox), Path(output).expanduser() if output else None
    request = _build_request(product, box, margin, start, end, path or get_cache_directory())
    if request.product_names == [MEAN_SURFACE_PRODUCT]:
        return [download_mean_surface(request, path, deadline_minutes)]
    if path is None:
        raise GeoDinoError(f"The product {product!r} needs a directory; give --output DIR.")
    return download_request(request, deadline_minutes)


def open_request(
    request: Request, timeout_minutes: float = TIMEOUT_MINUTES, variables: Naming | None = None
) -> xr.Dataset:
    """Return the files of `download_request` as canonical observations."""
    if request.product_names == [MEAN_SURFACE_PRODUCT]:
        raise GeoDinoError(
            "The product 'mdt' holds no observations; get it with `geodino download --product mdt`."
        )
    paths = download_request(request, timeout_minutes)
    source = f"Copernicus Marine {', '.join(sorted(set(map(get_versioned_id, paths))))}"
    return open_observations(paths, variables=variables).assign_attrs(source=source)


def add_margin(box: Box, degrees: float) -> Box:
    """Return `box` widened by `degrees` on every side, to at most 360° of longitude."""
    wide = box.expand_by(degrees)
    return replace(wide, west=-180, east=180) if wide.east - wide.west >= 360 else wide


def _build_source_request(source: str, box: Box | None, date: DateLike | None) -> Request:
    product = "maps" if source == "copernicus" else source
    try:
        check_product(product)
    except GeoDinoError:
        raise GeoDinoError(
            f"Unknown source {source!r}; choose copernicus, sample, or a product of "
            "`geodino download` such as maps+tracks."
        ) from None
    return _build_request(product, box, MARGIN_DEGREES, None, date, get_cache_directory())


def _build_request(
    product: str,
    box: Box | None,
    margin: float,
    start: DateLike | None,
    end: DateLike | None,
    directory: Path,
) -> Request:
    if not 0 <= margin <= 180:
        raise GeoDinoError(f"`margin` must be from 0 to 180 degrees; got {margin:g}.")
    first, last = (None if day is None else parse_day(day).date() for day in (start, end))
    if first and last and first > last:
        raise GeoDinoError(f"The start, {first}, is after the end, {last}; swap them.")
    box = add_margin(box or REGIONS["global"], margin)
    return Request(product=product, box=box, directory=directory, start=first, end=last)
