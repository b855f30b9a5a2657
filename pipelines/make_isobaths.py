"""Write the bundled isobaths from ETOPO5, the public-domain 5-minute relief of NOAA's NGDC."""

from pathlib import Path
from typing import Annotated

import contourpy
import numpy as np
import shapely
import typer
import xarray as xr

from geodino.ocean.plotting.isobaths import DEPTHS, ISOBATHS_PATH, UNITS_PER_DEGREE

DEBIAN_PATH = Path("/usr/share/ferret-vis/data/etopo5.cdf")  # in the package ferret-datasets
TOLERANCE_DEGREES = 0.025  # of the simplification: under a third of a cell
MIN_LENGTH_DEGREES = 1.0  # shorter loops enclose only a few cells


def write_isobaths(
    source: Annotated[Path, typer.Argument(help="ETOPO5 as NetCDF.")] = DEBIAN_PATH,
) -> None:
    """Contour, simplify and compress each depth.

    Example: python pipelines/make_isobaths.py
    """
    relief = xr.load_dataset(source).ROSE
    latitude, longitude = (relief[dim].values for dim in relief.dims)
    # The first column is repeated at 360°E, so that lines meet across the prime meridian.
    depths = -np.pad(relief.values, [(0, 0), (0, 1)], mode="wrap")
    generator = contourpy.contour_generator(np.append(longitude, 360), latitude, depths)
    arrays = {}
    for depth in DEPTHS:
        lines = np.array([shapely.LineString(line) for line in generator.lines(depth)])
        is_long = ~shapely.is_closed(lines) | (shapely.length(lines) >= MIN_LENGTH_DEGREES)
        lines = shapely.simplify(lines[is_long], TOLERANCE_DEGREES)
        vertices = np.rint(shapely.get_coordinates(lines).T * UNITS_PER_DEGREE)
        arrays[f"steps_{depth}"] = np.diff(vertices, prepend=0).astype(np.int16, order="C")
        arrays[f"counts_{depth}"] = shapely.get_num_points(lines)
    np.savez_compressed(ISOBATHS_PATH, allow_pickle=False, **arrays)
    print(f"Wrote {ISOBATHS_PATH}: {ISOBATHS_PATH.stat().st_size:,} bytes")


if __name__ == "__main__":
    typer.run(write_isobaths)
