"""The files that are derived from a stored forecast: the page's data, its outlook and exports.

The page loads data as scripts, which unlike `fetch` also works from a file:// URL. It loads one
map for each day shown, and one tile of all days for each position clicked.
"""

import base64
import json
import logging
import math
import zlib
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import xarray as xr

from geodino.geo.coastline import clip_land
from geodino.geo.regions import Box, get_grid_box
from geodino.geo.variables import GEOSTROPHIC_ANOMALY, detect_variable_set
from geodino.ocean.daily.archive import (
    FORECAST_FILE,
    OUTLOOK,
    VIEW,
    Archive,
    Run,
    check_replaceable,
    write_if_changed,
)
from geodino.ocean.daily.outlook import build_outlook
from geodino.ocean.daily.settings import EXPORT_SUFFIXES, DailyConfig
from geodino.ocean.inference.io import open_forecast
from geodino.ocean.products.eddies import detect_eddies
from geodino.ocean.products.ensemble import compute_ensemble_mean
from geodino.ocean.products.export import export_forecast
from geodino.runtime.atomic_write import write_atomically
from geodino.runtime.formats import DAILY_OUTLOOK, EXPORT
from geodino.runtime.hashing import hash_json

logger = logging.getLogger(__name__)

CALLBACK = "geodinoData"
MISSING = -32768  # in 16-bit arrays
MAP_RESOLUTION_M_S = 0.01
SERIES_RESOLUTION_M_S = 0.001
MAX_MAP_CELLS = 300_000  # a larger map is subsampled; the series keep every cell
TILE_CELLS = 64
MAX_EDDY_CELLS = 1_000_000  # a larger region shows no eddies, which would be below a pixel
COASTLINE_TOLERANCE = 1 / 4000  # of the region's width
LAND_MARGIN_FRACTION = 0.5  # of the region's width, on every side
COLOUR_PERCENTILE = 99.7


def update_view(archive: Archive, settings: DailyConfig, run: Run, is_latest: bool) -> bool:
    """Write a run's page data and outlook if they are out of date, and return whether they were.

    Only the latest run follows a change of the configured sites.
    """
    sites = settings.regions[archive.directory.name].sites
    forecast_key = hash_json(DAILY_OUTLOOK.version, run.issue, str(run.issued_at))
    sites_key = hash_json(settings.units, [site.model_dump() for site in sites])
    forecast_path, view = (archive.get_path(run.start, name) for name in (FORECAST_FILE, VIEW))
    stored = read_outlook(archive, run) or {}
    is_current = stored.get("forecast_key") == forecast_key and view.exists()
    if not forecast_path.exists() or (
        is_current and (not is_latest or stored["sites_key"] == sites_key)
    ):
        return False
    check_replaceable(view / "index.js" if (view / "index.js").exists() else view, CALLBACK)
    with open_forecast(forecast_path) as forecast:
        outlooks = [build_outlook(forecast, site) for site in sites]
        with write_atomically(view) as staged:
            staged.mkdir()
            index = _write_maps(forecast, staged)
            _write_script(staged / "index.js", index | {"sites": outlooks})
    for site in outlooks:
        site["sentence"] = site.pop("sentences")[settings.units]
    outlook = DAILY_OUTLOOK.attributes | {
        "region": archive.directory.name,
        **run.model_dump(mode="json", include={"start", "issue", "issued_at"}),
        "forecast_key": forecast_key,
        "sites_key": sites_key,
        "sites": outlooks,
    }
    # Written last, since it marks the view as current.
    write_if_changed(archive.get_path(run.start, OUTLOOK), json.dumps(outlook, indent=1))
    return True


def read_outlook(archive: Archive, run: Run) -> dict[str, Any] | None:
    """Return the content of a run's outlook.json, or None if it has none."""
    path = archive.get_path(run.start, OUTLOOK)
    if not path.exists():
        return None
    check_replaceable(path, DAILY_OUTLOOK.name)
    return json.loads(path.read_bytes())


def update_exports(archive: Archive, settings: DailyConfig, run: Run) -> bool:
    """Write the latest run's missing exports and their copies; return whether any changed."""
    forecast_path, has_changed = archive.get_path(run.start, FORECAST_FILE), False
    for export in settings.exports:
        path = forecast_path.with_suffix(EXPORT_SUFFIXES[export])
        if not path.exists():
            with open_forecast(forecast_path) as forecast:
                if _is_anomaly(forecast) and "exports" not in settings.model_fields_set:
                    return False  # GRIB2 has no parameter for anomalies
                export_forecast(forecast, path)
        has_changed |= archive.update_latest(path, EXPORT)
    return has_changed


def _write_maps(forecast: xr.Dataset, directory: Path) -> dict[str, Any]:
    """Write the maps and the tiles of series, and return the index that describes them."""
    # One day at a time, so that an ensemble is never in memory whole.
    leads = range(forecast.sizes["time"])
    days = [compute_ensemble_mean(forecast.isel(time=[lead]).load()) for lead in leads]
    mean = xr.concat(days, "time", data_vars="minimal", coords="minimal", compat="override")
    values = _stack_components(mean)
    box, (row_count, column_count) = get_grid_box(mean), values.shape[2:]

    stride = math.ceil(math.sqrt(row_count * column_count / MAX_MAP_CELLS))
    rows = _find_nearest(mean.indexes["latitude"], box.south, box.north, stride)
    columns = _find_nearest(mean.indexes["longitude"], box.west, box.east, stride)
    maps = values[:, :, rows[:, None], columns]
    eddies = detect_eddies(mean) if row_count * column_count <= MAX_EDDY_CELLS else None
    for lead, time in enumerate(mean.time.values):
        content = {
            "values": _encode_array(maps[lead], MAP_RESOLUTION_M_S),
            "eddies": [] if eddies is None else _list_eddies(eddies, time),
        }
        _write_script(directory / f"map-{lead}.js", content)
    for row, column in product(*(range(0, count, TILE_CELLS) for count in values.shape[2:])):
        tile = values[:, :, row : row + TILE_CELLS, column : column + TILE_CELLS]
        path = directory / f"series-{row // TILE_CELLS}-{column // TILE_CELLS}.js"
        _write_script(path, {"values": _encode_array(tile, SERIES_RESOLUTION_M_S)})
    return {
        "dates": [str(day) for day in mean.indexes["time"].date],
        "box": {"west": box.west, "east": box.east, "south": box.south, "north": box.north},
        "latitude": _round_to_list(mean.latitude.values, 5),
        "longitude": _round_to_list(mean.longitude.values, 5),
        "tileCells": TILE_CELLS,
        "members": forecast.sizes.get("member", 0),
        "isAnomaly": _is_anomaly(mean),
        "maxSpeed": _get_colour_limit(np.hypot(maps[:, 0], maps[:, 1])),
        "maxError": _get_colour_limit(maps[:, 2]),
        "land": _list_land_polygons(box),
    }


def _stack_components(mean: xr.Dataset) -> np.ndarray:
    """Return (time, 3, latitude, longitude) in m/s: east, north, and their RMS expected error."""
    names = detect_variable_set(mean)
    east, north = mean[names.east].values, mean[names.north].values
    error = np.full_like(east, np.nan)
    if f"{names.east}_std" in mean:
        error = np.hypot(mean[f"{names.east}_std"].values, mean[f"{names.north}_std"].values)
    return np.stack([east, north, error / math.sqrt(2)], axis=1)


def _is_anomaly(forecast: xr.Dataset) -> bool:
    return GEOSTROPHIC_ANOMALY.east in forecast


def _find_nearest(axis: Any, low: float, high: float, stride: int) -> np.ndarray:
    """Return the index on `axis` that is nearest to each of evenly spaced pixels."""
    count = math.ceil(len(axis) / stride)
    return axis.get_indexer(low + (np.arange(count) + 0.5) * (high - low) / count, "nearest")


def _get_colour_limit(values: np.ndarray) -> float | None:
    finite = values[np.isfinite(values)]
    return max(float(np.percentile(finite, COLOUR_PERCENTILE)), 0.05) if finite.size else None


def _list_eddies(eddies: xr.Dataset, time: np.datetime64) -> list[dict[str, Any]]:
    day = eddies.isel(eddy=eddies.time.values == time)
    outlines = zip(day.outline_longitude.values, day.outline_latitude.values, strict=True)
    return [
        {"polarity": str(polarity), "x": _round_to_list(x, 3), "y": _round_to_list(y, 3)}
        for polarity, (x, y) in zip(day.polarity.values, outlines, strict=True)
    ]


def _list_land_polygons(box: Box) -> dict[str, list]:
    """Return the rings of each polygon, as Bokeh's MultiPolygons takes them."""
    width = box.east - box.west
    land = clip_land(box.expand_by(min(LAND_MARGIN_FRACTION * width, (360 - width) / 2)))
    polygons = shapely.get_parts(shapely.simplify(land, COASTLINE_TOLERANCE * width))
    rings = [list(map(shapely.get_coordinates, shapely.get_rings(part))) for part in polygons]
    return {
        axis: [[_round_to_list(ring[:, index], 3) for ring in polygon] for polygon in rings]
        for index, axis in enumerate("xy")
    }


def _round_to_list(values: np.ndarray, decimals: int) -> list[float]:
    return values[np.isfinite(values)].astype(float).round(decimals).tolist()


def _encode_array(values: np.ndarray, resolution: float) -> dict[str, Any]:
    """Encode multiples of `resolution` as little-endian 16-bit integers, zlib and base 64."""
    counts = np.nan_to_num(np.round(values / resolution), nan=MISSING).astype("<i2")
    data = base64.b64encode(zlib.compress(counts.tobytes(), 1)).decode()
    return {"shape": values.shape, "resolution": resolution, "data": data}


def _write_script(path: Path, content: dict[str, Any]) -> None:
    path.write_bytes(f"{CALLBACK}({json.dumps(content, separators=(',', ':'))});\n".encode())
