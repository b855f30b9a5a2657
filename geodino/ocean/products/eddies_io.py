"""Eddies and a front as GeoJSON or CSV."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import shapely
import xarray as xr

from geodino.geo.regions import wrap_longitude
from geodino.ocean.products.writers import (
    DECIMALS,
    Feature,
    check_suffix,
    format_times,
    write_csv,
    write_geojson,
)
from geodino.runtime.formats import EDDIES

SUFFIXES = (".geojson", ".csv")


def write_eddies(
    eddies: xr.Dataset, path: str | Path, *, fronts: Iterable[Feature] = (), overwrite: bool = False
) -> None:
    """Write the result of `detect_eddies`.

    Args:
        eddies: The eddies of one or more days.
        path: Ends in .csv (a row for each eddy and day) or .geojson (outlines and tracks).
        fronts: Further features of a GeoJSON file, from `build_front_features`.
        overwrite: Also replace a file that is not a list of eddies.
    """
    columns = {
        "time": format_times(eddies.time.values),
        "track": eddies.track.values,
        "polarity": eddies.polarity.values,
        "latitude": eddies.latitude.values,
        "longitude": wrap_longitude(eddies.longitude.values),
        "amplitude_m": eddies.amplitude.values,
        "radius_km": eddies.radius_km.values,
        "swirl_speed_m_s": eddies.swirl_speed.values,
        "position_std_km": eddies.position_std_km.values,
    }
    if check_suffix(path, SUFFIXES) == ".csv":
        write_csv([columns], path, EDDIES, overwrite=overwrite)
    else:
        features = chain(_build_outlines(eddies, columns), _build_tracks(eddies), fronts)
        write_geojson(features, path, EDDIES, eddies.attrs, overwrite=overwrite)


def build_front_features(
    times: np.ndarray, fronts: Iterable[shapely.LineString | None], level: float
) -> list[Feature]:
    """Pair the lines of `height.trace_front` with their times and their `level` in m."""
    return [
        (front, {"kind": "front", "time": str(time), "height_m": level})
        for time, front in zip(format_times(times), fronts, strict=True)
        if front is not None
    ]


def _build_outlines(eddies: xr.Dataset, columns: dict[str, np.ndarray]) -> Iterator[Feature]:
    outlines = np.stack([eddies.outline_longitude, eddies.outline_latitude], axis=-1)
    cells = [
        np.ma.masked_invalid(values.round(DECIMALS)) if values.dtype.kind == "f" else values
        for values in columns.values()
    ]
    for outline, *row in zip(
        shapely.polygons(outlines), *(values.tolist() for values in cells), strict=True
    ):
        yield outline, {"kind": "eddy", **dict(zip(columns, row, strict=True))}


def _build_tracks(eddies: xr.Dataset) -> Iterator[Feature]:
    track, polarity, latitude, longitude = (
        eddies[name].values for name in ("track", "polarity", "latitude", "longitude")
    )
    for identifier in np.flatnonzero(np.bincount(track) > 1).tolist():
        rows = np.flatnonzero(track == identifier)
        line = shapely.linestrings(np.unwrap(longitude[rows], period=360), latitude[rows])
        yield line, {"kind": "track", "track": identifier, "polarity": str(polarity[rows[0]])}
