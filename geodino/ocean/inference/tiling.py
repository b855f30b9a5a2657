"""Splitting a large box into tiles that are forecast independently and blended at their seams."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import xarray as xr

from geodino.geo.regions import Box

# The globe is then 5 x 3 tiles. The middle band holds both hemispheres' tropics, so that no seam
# lies on the equator, and the margins add little area.
MAX_WIDTH_DEGREES = 72
MAX_HEIGHT_DEGREES = 60
BLEND_DEGREES = 1.0  # on each side of a seam
_COAST_MARGIN_DEGREES = 1.0
_TOLERANCE_DEGREES = 1e-3


def split_box(box: Box) -> list[Box]:
    """Return the fewest equal tiles that cover `box`, with each position in exactly one."""
    # A tile contains only its west and south edges, so the box is widened to include the others.
    box_west, box_south = box.west - _TOLERANCE_DEGREES, box.south - _TOLERANCE_DEGREES
    box_east = min(box.east + _TOLERANCE_DEGREES, box_west + 360)
    column_count = math.ceil((box.east - box.west) / MAX_WIDTH_DEGREES) or 1
    row_count = math.ceil((box.north - box.south) / MAX_HEIGHT_DEGREES) or 1
    meridians = np.linspace(box_west, box_east, column_count + 1).tolist()
    parallels = np.linspace(box_south, box.north + _TOLERANCE_DEGREES, row_count + 1).tolist()
    return [
        replace(box, west=west, east=east, south=south, north=north)
        for south, north in pairwise(parallels)
        for west, east in pairwise(meridians)
    ]


def crop_to_box(maps: xr.Dataset, box: Box) -> xr.Dataset:
    """Select the cells of `box`, whose longitudes follow the same convention as the maps'."""
    return maps.sel(latitude=slice(box.south, box.north), longitude=slice(box.west, box.east))


def trim_to_sea(window: xr.Dataset) -> xr.Dataset:
    """Drop the outer rows and columns of land, which are costly on a polar Mercator grid."""
    latitude = window.latitude.values[window.sea.values.any(axis=1)]
    longitude = window.longitude.values[window.sea.values.any(axis=0)]
    sea = Box(longitude[0], longitude[-1], latitude[0], latitude[-1])
    return crop_to_box(window, sea.expand_by(_COAST_MARGIN_DEGREES))


def compute_blend_weights(tile: Box, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Return a tile's weights on (latitude, longitude): 1 inside, tapered across its edges."""
    return np.outer(
        _compute_taper(latitude, tile.south, tile.north),
        _compute_taper(longitude, tile.west, tile.east),
    )


def _compute_taper(degrees: np.ndarray, low: float, high: float) -> np.ndarray:
    edge_distance = np.minimum(degrees - low, high - degrees) / BLEND_DEGREES
    return (1 + np.sin(np.pi / 2 * edge_distance.clip(-1, 1))) / 2
