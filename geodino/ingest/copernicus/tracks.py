"""Download along-track sea level."""

import copernicusmarine
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.geo.variables import ATTRIBUTES
from geodino.ingest.copernicus.credentials import Credentials
from geodino.ingest.copernicus.toolbox import (
    DatasetMetadata,
    build_subset_arguments,
    translate_errors,
)

VARIABLES = {
    "sla_filtered": ATTRIBUTES["sla"],
    "sla_unfiltered": ATTRIBUTES["sla"],
    "mdt": {"long_name": "mean dynamic topography", "units": "m"},
}
BAD_FLAGS = (3, 4)  # "probably bad" and "bad"
MIN_SAMPLES_FOR_LOSS_CHECK = 50  # a shorter pass may be all coastal, with variables omitted


def fetch_tracks(
    metadata: DatasetMetadata, box: Box, days: pd.DatetimeIndex, credentials: Credentials
) -> dict[pd.Timestamp, xr.Dataset]:
    """Return the samples, on (time) and in m, of each day on which the satellite crossed `box`."""
    with translate_errors(metadata.dataset, credentials):
        tables = [
            copernicusmarine.read_dataframe(
                **build_subset_arguments(metadata, days, credentials),
                variables=list(VARIABLES),
                minimum_longitude=west,
                maximum_longitude=east,
                minimum_latitude=box.south,
                maximum_latitude=box.north,
                disable_progress_bar=True,
            )
            for west, east in _split_at_dateline(box)
        ]
    if (rows := pd.concat(tables)).empty:
        return {}
    rows["time"] = pd.to_datetime(rows["time"], utc=True, format="ISO8601").dt.tz_localize(None)
    rows["longitude"] = box.west + (rows["longitude"] - box.west) % 360
    by_day = dict(list(rows.groupby(rows["time"].dt.normalize())))
    return {day: _pivot_samples(by_day[day], day, metadata) for day in days if day in by_day}


def _split_at_dateline(box: Box) -> list[tuple[float, float]]:
    """Return (west, east) spans within -180 to 180: the toolbox silently drops other samples."""
    west = (box.west + 180) % 360 - 180
    east = west + box.east - box.west
    if east - west >= 360:
        return [(-180, 180)]
    return [(west, east)] if east <= 180 else [(west, 180), (-180, east - 360)]


def _pivot_samples(rows: pd.DataFrame, day: pd.Timestamp, metadata: DatasetMetadata) -> xr.Dataset:
    """Convert one row for each variable and sample to the layout of Copernicus's own files."""
    counts = rows["variable"].value_counts().reindex(list(VARIABLES), fill_value=0)
    if counts.max() >= MIN_SAMPLES_FOR_LOSS_CHECK and counts.min() < counts.max() / 2:
        raise GeoDinoError(
            f"{metadata.dataset} delivered {counts.idxmin()} for only {counts.min()} of "
            f"{counts.max()} samples on {day:%Y-%m-%d}, so that batch was not stored; try later."
        )
    rows = rows.assign(value=rows["value"].mask(rows["value_qc"].isin(BAD_FLAGS)))
    table = rows.groupby(["time", "latitude", "longitude", "variable"])["value"].first().unstack()
    table = table.reindex(columns=list(VARIABLES)).astype("float32")
    samples = table.reset_index(["latitude", "longitude"]).to_xarray()
    for name, attributes in VARIABLES.items():
        samples[name].attrs = attributes
    samples["latitude"].attrs = {"standard_name": "latitude", "units": "degrees_north"}
    samples["longitude"].attrs = {"standard_name": "longitude", "units": "degrees_east"}
    return samples.set_coords(["latitude", "longitude"])
