"""Download daily maps."""

import logging

import copernicusmarine
import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.ingest.copernicus.credentials import Credentials
from geodino.ingest.copernicus.missing_chunks import check_missing_chunks
from geodino.ingest.copernicus.toolbox import (
    DatasetMetadata,
    build_subset_arguments,
    translate_errors,
)

logger = logging.getLogger(__name__)

REQUIRED_VARIABLES = ["adt", "ugos", "vgos"]
OPTIONAL_VARIABLES = ["sla", "flag_ice"]


def fetch_maps(
    metadata: DatasetMetadata, box: Box, days: pd.DatetimeIndex, credentials: Credentials
) -> dict[pd.Timestamp, xr.Dataset]:
    """Return each day's map on (time, latitude, longitude), checked for missing days and chunks."""
    optional = [name for name in OPTIONAL_VARIABLES if name in metadata.variables]
    return _fetch_variables(metadata, box, days, credentials, REQUIRED_VARIABLES + optional)


def fetch_mean_surface(
    metadata: DatasetMetadata, box: Box, days: pd.DatetimeIndex, credentials: Credentials
) -> dict[pd.Timestamp, xr.Dataset]:
    """Return each day's `mdt`, which is `adt` less `sla`, in m on (latitude, longitude)."""
    surfaces = {}
    for day, maps in _fetch_variables(metadata, box, days, credentials, ["adt", "sla"]).items():
        mdt = (maps.adt - maps.sla).squeeze("time", drop=True)
        mdt.attrs = {"long_name": "mean dynamic topography", "units": "m"}
        surfaces[day] = mdt.to_dataset(name="mdt")
    return surfaces


def _fetch_variables(
    metadata: DatasetMetadata,
    box: Box,
    days: pd.DatetimeIndex,
    credentials: Credentials,
    variables: list[str],
) -> dict[pd.Timestamp, xr.Dataset]:
    with translate_errors(metadata.dataset, credentials):
        # The toolbox crops some boxes wrongly at 0°, so the lazy global store is cropped here.
        store = copernicusmarine.open_dataset(
            **build_subset_arguments(metadata, days, credentials),
            variables=variables,
            chunk_size_limit=0,
        )
        _check_dates(store, days, metadata)
        maps = _crop_to_box(store, box, metadata).load().astype("float32").drop_encoding()
    check_missing_chunks(maps.drop_vars("flag_ice", errors="ignore"))
    return {day: maps.isel(time=[index]).reset_coords(drop=True) for index, day in enumerate(days)}


def _check_dates(store: xr.Dataset, days: pd.DatetimeIndex, metadata: DatasetMetadata) -> None:
    delivered = pd.DatetimeIndex(store.time.values).normalize()
    if len(delivered) != len(days) or (delivered != days).any():
        missing = ", ".join(days.difference(delivered).strftime("%Y-%m-%d")) or "some days"
        raise GeoDinoError(
            f"{metadata.dataset} lists {missing}, but did not deliver one map a day; try later."
        )


def _crop_to_box(store: xr.Dataset, box: Box, metadata: DatasetMetadata) -> xr.Dataset:
    """Select the cells in `box`, in its longitudes, labelled with their chunk indices."""
    latitude, longitude = store.latitude.values, store.longitude.values
    if not all((np.diff(axis) > 0).all() for axis in (latitude, longitude)):
        raise GeoDinoError(f"The grid of {metadata.dataset} arrived damaged; try later.")
    unwrapped = box.west + (longitude.astype(float) - box.west) % 360
    columns = np.argsort(unwrapped)[: np.count_nonzero(unwrapped <= box.east)]
    rows = np.flatnonzero((box.south <= latitude) & (latitude <= box.north))
    extent = Box(longitude[0], longitude[-1], latitude[0], latitude[-1])
    if not (rows.size and columns.size):
        raise GeoDinoError(
            f"{metadata.dataset} covers {extent}, and has no cell in {box}; widen or move the box."
        )
    step = longitude[1] - longitude[0]
    span = (columns.size + 1) * step, (rows.size + 1) * (latitude[1] - latitude[0])
    if span[0] < min(box.east - box.west, 360) or span[1] < box.north - box.south:
        logger.warning("%s covers only %s.", metadata.dataset, extent)
    chunks = store.adt.encoding["preferred_chunks"]
    return store.isel(latitude=rows, longitude=columns).assign_coords(
        longitude=("longitude", unwrapped[columns], store.longitude.attrs),
        chunk_row=("latitude", rows // chunks["latitude"]),
        chunk_column=("longitude", columns // chunks["longitude"]),
    )
