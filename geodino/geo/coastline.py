"""The land mask: Natural Earth's 1:50m coastline, as polygons and as a raster."""

import gzip
import math
from functools import cache
from pathlib import Path

import numpy as np
import scipy
import shapely
import xarray as xr
from shapely.affinity import translate

from geodino.geo.regions import Box
from geodino.geo.variables import ATTRIBUTES, detect_variable_set
from geodino.runtime.paths import ASSETS

LAND_POLYGONS = ASSETS / "land.wkb.gz"
LAND_RASTER = ASSETS / "land.npz"
LAKE_RASTER = ASSETS / "lakes.npz"
PIXELS_PER_DEGREE = 16
COASTAL_CELLS = 1.5  # from a cell's centre to the far edge of its neighbours
_PIXEL_TOLERANCE = 0.013  # excludes a pixel that is touched only through rounding error


def clip_land(box: Box) -> shapely.Geometry:
    """Return the land within `box`, in the box's longitudes, with no seam at the dateline."""
    turns = range(math.floor((box.west + 180) / 360), math.ceil((box.east + 180) / 360))
    pieces = []
    for shift in (360 * turn for turn in turns):
        frame = shapely.box(box.west - shift, box.south, box.east - shift, box.north)
        nearby = _load_polygons()[shapely.intersects(shapely.envelope(_load_polygons()), frame)]
        clipped = shapely.get_parts(shapely.intersection(nearby, frame))
        pieces += [translate(piece, shift) for piece in clipped if piece.area]
    return shapely.union_all(pieces) if len(turns) > 1 else shapely.MultiPolygon(pieces)


def is_near_land(latitude: np.ndarray, longitude: np.ndarray, cells: float = 0.5) -> np.ndarray:
    """Find the cells of a regular grid that have land nearby.

    Args:
        latitude: The cell centres in degrees, 1-D.
        longitude: The cell centres in degrees, 1-D, in any convention.
        cells: The search distance, in grid spacings from the centre.

    Returns:
        Boolean, shape (latitude, longitude).
    """
    raster = _load_raster(LAND_RASTER)
    rows = np.clip(_find_nearby_pixels(latitude + 90, cells), 0, len(raster) - 1)
    columns = _find_nearby_pixels(longitude + 180, cells) % (360 * PIXELS_PER_DEGREE)
    bands = np.unpackbits(np.bitwise_or.reduce(raster[rows]), axis=1).view(bool)
    return np.logical_or.reduce([bands[:, column] for column in columns])


def is_land(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Return whether land, lakes included, touches the 1/16° pixel of each position in degrees."""
    return _look_up_pixels(_load_raster(LAND_RASTER), latitude, longitude)


def is_lake(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Return whether a lake touches the 1/16° pixel of each position in degrees."""
    return _look_up_pixels(_load_raster(LAKE_RASTER), latitude, longitude)


def add_sea_mask(maps: xr.Dataset) -> xr.Dataset:
    """Add the boolean coordinate `sea`, and replace the values under `ice` with NaN.

    Unless `sea` exists, a cell is land if it is never observed and lies on or beside the
    coastline's land, or under the last day's ice. Any other gap is sea, and so is a lake that
    holds a point observation.

    Args:
        maps: Canonical observations with `latitude` and `longitude` axes.
    """
    if "ice" in maps:
        ice, maps = maps.ice.values == 1, maps.drop_vars("ice")
        maps = maps.assign({name: maps[name].where(~ice) for name in ATTRIBUTES if name in maps})
    else:
        ice = np.zeros(1, bool)
    if "sea" in maps:
        return maps
    names = [name for name in detect_variable_set(maps).observed if name in maps]
    # A product's coast is coarser than the true one. Points bring no coast of their own.
    cells = COASTAL_CELLS if names else 0.5
    sea = ~is_near_land(maps.latitude.values, maps.longitude.values, cells) & ~ice[-1]
    for name in names:
        sea |= ~np.isnan(maps[name].values).all(axis=0)
    if "obs_latitude" in maps and sea.size:
        sea |= _find_observed_lakes(maps)
    return maps.assign_coords(sea=(("latitude", "longitude"), sea))


def _find_observed_lakes(window: xr.Dataset) -> np.ndarray:
    """Return the cells of the lakes that hold a point, shape (latitude, longitude)."""
    axes = window.latitude.values, window.longitude.values
    positions = window.obs_latitude.values, window.obs_longitude.values
    # Most input is offshore, and then the lakes are not loaded.
    if not (is_land(*positions).any() and (is_in_lake := is_lake(*positions)).any()):
        return np.zeros(1, bool)
    labels, _ = scipy.ndimage.label(is_lake(axes[0][:, None], axes[1]))
    cells = tuple(
        np.searchsorted((axis[1:] + axis[:-1]) / 2, position[is_in_lake])
        for axis, position in zip(axes, positions, strict=True)
    )
    return np.isin(labels, labels[cells]) & (labels > 0)


def _look_up_pixels(raster: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    rows = np.floor((latitude + 90) * PIXELS_PER_DEGREE).astype(int).clip(0, len(raster) - 1)
    columns = np.floor((longitude + 180) % 360 * PIXELS_PER_DEGREE).astype(int)
    columns %= 360 * PIXELS_PER_DEGREE
    return raster[rows, columns // 8] & (128 >> columns % 8).astype(np.uint8) > 0


def _find_nearby_pixels(degrees: np.ndarray, cells: float) -> np.ndarray:
    """Return the pixel indices within `cells` spacings of `degrees`, shape (pixel, position)."""
    spacing = np.median(np.abs(np.diff(degrees))) if len(degrees) > 1 else 0
    radius = max(cells * spacing * PIXELS_PER_DEGREE - _PIXEL_TOLERANCE, 0)
    first, last = (np.floor(degrees * PIXELS_PER_DEGREE + r).astype(int) for r in (-radius, radius))
    return np.minimum(first + np.arange(math.ceil(2 * radius) + 1)[:, None], last)


@cache
def _load_polygons() -> np.ndarray:
    return shapely.get_parts(shapely.from_wkb(gzip.decompress(LAND_POLYGONS.read_bytes())))


@cache
def _load_raster(path: Path) -> np.ndarray:
    """Load one bit per pixel, from 90°S and 180°W, set where a polygon touches the pixel."""
    with np.load(path) as stored:
        return stored[f"{path.stem}_v1"]
