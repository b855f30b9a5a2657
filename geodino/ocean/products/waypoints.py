"""Waypoints from CSV or GPX files, tables and arrays."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geodino.errors import GeoDinoError

type Waypoints = str | os.PathLike | pd.DataFrame | ArrayLike

MAX_WAYPOINTS = 10_000

_SEPARATORS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")  # a terminal would act on control characters
_HEADINGS = {
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long", "lng"),
    "name": ("name", "waypoint", "waypoint name", "wp", "wpt", "label", "id"),
}


def read_waypoints(waypoints: Waypoints) -> pd.DataFrame:
    """Read and check the waypoints of one route.

    Args:
        waypoints: A .gpx or CSV file; a DataFrame with latitude, longitude and optionally name
            columns; or (latitude, longitude) pairs.

    Returns:
        The columns `name`, `latitude` and `longitude` (degrees). Unnamed points count from 1.
    """
    source = "waypoints"
    if isinstance(waypoints, str | os.PathLike):
        path = Path(waypoints).expanduser()
        if not path.is_file():
            raise GeoDinoError(f"There is no waypoint file at {path}; check the path.")
        source = path.name
        table = _read_gpx(path) if path.suffix.lower() == ".gpx" else _read_table(path, source)
    elif isinstance(waypoints, pd.DataFrame):
        table = _read_table(waypoints, source)
    else:
        try:
            table = pd.DataFrame(np.asarray(waypoints, float), columns=["latitude", "longitude"])
        except (ValueError, TypeError) as error:
            raise GeoDinoError(
                "waypoints must be a file, or (latitude, longitude) pairs."
            ) from error
    if not 2 <= len(table) <= MAX_WAYPOINTS:
        raise GeoDinoError(f"{source} has {len(table):,} points; give 2 to {MAX_WAYPOINTS:,}.")
    names = table["name"].fillna("") if "name" in table else [""] * len(table)
    names = [_SEPARATORS.sub(" ", str(name)).strip() for name in names]
    names = [name or str(number) for number, name in enumerate(names, 1)]
    is_valid = (table.latitude.abs() <= 90) & (table.longitude.abs() <= 360)
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise GeoDinoError(
            f"Waypoint {names[index]!r} in {source} has latitude {table.latitude.iloc[index]:g} "
            f"and longitude {table.longitude.iloc[index]:g}; give both in degrees, latitude "
            "within ±90."
        )
    return table.assign(name=names).reset_index(drop=True)


def _read_table(table: Path | pd.DataFrame, source: str) -> pd.DataFrame:
    from geodino.ingest.csv_table import convert_dataframe, parse_coordinate, read_table
    from geodino.ingest.files import translate_read_errors

    with translate_read_errors(source):
        cells = read_table(table, {}) if isinstance(table, Path) else convert_dataframe(table, {})
    headings = {str(name).lower(): name for name in cells.variables}
    found = {
        role: cells[next(headings[name] for name in names if name in headings)]
        for role, names in _HEADINGS.items()
        if headings.keys() & names
    }
    if not {"latitude", "longitude"} <= found.keys() or "row" not in cells.dims:
        raise GeoDinoError(
            f"{source} must have a latitude and a longitude column, and a row for each point."
        )
    names = found.pop("name", None)
    parsed = pd.DataFrame({role: parse_coordinate(column) for role, column in found.items()})
    return parsed if names is None else parsed.assign(name=names.values)


def _read_gpx(path: Path) -> pd.DataFrame:
    """Read the file's one route, else its one track, else its waypoints."""
    try:
        root = ElementTree.parse(path).getroot()
        paths = root.findall("{*}rte") or root.findall("{*}trk")
        points = [
            (point.findtext("{*}name"), float(point.attrib["lat"]), float(point.attrib["lon"]))
            for point in root.findall("{*}rte/{*}rtept")
            or root.findall(".//{*}trkpt")
            or root.findall("{*}wpt")
        ]
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise GeoDinoError(f"{path.name} is not valid GPX ({error}); export it again.") from error
    if len(paths) > 1:
        raise GeoDinoError(f"{path.name} has {len(paths)} routes or tracks; export only one.")
    return pd.DataFrame(points, columns=["name", "latitude", "longitude"])
