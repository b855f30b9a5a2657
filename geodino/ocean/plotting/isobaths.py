"""Depth contours of ETOPO5, from the asset that `pipelines/make_isobaths.py` writes."""

import math
from functools import cache

import numpy as np
import shapely

from geodino.geo.regions import Box
from geodino.runtime.paths import ASSETS

ISOBATHS_PATH = ASSETS / "isobaths.npz"
CREDIT = "Isobaths: ETOPO5, NOAA National Geophysical Data Center"
DEPTHS = (100, 200, 500, 1000, 2000, 3000, 4000)  # m
DEFAULT_DEPTHS = (200, 1000, 3000)
UNITS_PER_DEGREE = 48  # of the stored integer coordinates: a quarter of an ETOPO5 cell


def clip_isobaths(depth: int, box: Box) -> list[np.ndarray]:
    """Return the parts of an isobath within `box`.

    Args:
        depth: One of `DEPTHS`.
        box: The area, in any longitude convention.

    Returns:
        One (vertex, 2) array of longitude and latitude for each line, in the box's longitudes.
    """
    lines = []
    for shift in range(360 * math.floor(box.west / 360), math.ceil(box.east), 360):
        bounds = box.west - shift, box.south, box.east - shift, box.north
        parts = shapely.get_parts(shapely.clip_by_rect(_load_isobaths(depth), *bounds))
        lines += [shapely.get_coordinates(part) + np.array([shift, 0]) for part in parts]
    return lines


@cache
def _load_isobaths(depth: int) -> shapely.MultiLineString:
    """The asset has each line's vertex count, and the differences between successive vertices."""
    with np.load(ISOBATHS_PATH) as stored:
        vertices = stored[f"steps_{depth}"].cumsum(axis=1).T / UNITS_PER_DEGREE
        counts = stored[f"counts_{depth}"]
    indices = np.repeat(np.arange(counts.size), counts)
    return shapely.multilinestrings(shapely.linestrings(vertices, indices=indices))
