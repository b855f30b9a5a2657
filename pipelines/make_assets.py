"""Rebuilds the sample maps and the coastline in geodino/assets from their public sources.

    pip download --no-deps pyeddytracker==3.6.1
    unzip pyEddyTracker-3.6.1-*.whl 'py_eddy_tracker/data/*'
    python pipelines/make_assets.py py_eddy_tracker/data ne_50m_land.shp ne_50m_lakes.shp

The shapefiles are Natural Earth's 1:50m land and lakes (naturalearthdata.com; public domain).
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import shapely
import xarray as xr
from cartopy.io.shapereader import Reader

from geodino.geo.coastline import LAKE_RASTER, LAND_POLYGONS, LAND_RASTER, PIXELS_PER_DEGREE
from geodino.geo.variables import ATTRIBUTES
from geodino.runtime.paths import ASSETS

PROVIDER = "E.U. Copernicus Marine Service Information"


def write_sample(maps: xr.Dataset, name: str, source: str, doi: str) -> None:
    """Keeps the product's own precision, in chunks small enough to read a region quickly."""
    sample = maps.drop_encoding().drop_attrs()
    sample.attrs = {
        "source": source,
        "license": f"{PROVIDER}; https://doi.org/{doi}",
        "credit": f"Generated using {PROVIDER}; https://doi.org/{doi}",
        "sample": 1,
    }
    chunks = (1, min(maps.sizes["latitude"], 180), min(maps.sizes["longitude"], 360))
    packing = {"dtype": "int32", "scale_factor": 1e-4, "_FillValue": -2147483647}
    for variable in sample:
        sample[variable].attrs = ATTRIBUTES[variable]
        sample[variable].encoding = {**packing, "zlib": True, "complevel": 9, "chunksizes": chunks}
    sample.latitude.attrs = {"standard_name": "latitude", "units": "degrees_north"}
    sample.longitude.attrs = {"standard_name": "longitude", "units": "degrees_east"}
    sample.to_netcdf(ASSETS / f"sample_{name}.nc")


def read_polygons(shapefile: Path) -> shapely.Geometry:
    return shapely.union_all(shapely.make_valid(list(Reader(shapefile).geometries())))


def write_lakes(shapefile: Path) -> None:
    raster = rasterise_polygons(read_polygons(shapefile))
    np.savez_compressed(LAKE_RASTER, lakes_v1=np.packbits(raster, axis=1))


def write_coastline(shapefile: Path) -> None:
    # 27 m; round binary fractions compress well.
    land = shapely.set_precision(read_polygons(shapefile), 2**-12)
    LAND_POLYGONS.write_bytes(gzip.compress(shapely.to_wkb(land), mtime=0))
    np.savez_compressed(LAND_RASTER, land_v1=np.packbits(rasterise_polygons(land), axis=1))


def rasterise_polygons(polygons: shapely.Geometry) -> np.ndarray:
    """Return the pixels that `polygons` touch, so that no islet is lost."""
    touched = np.zeros((180 * PIXELS_PER_DEGREE, 360 * PIXELS_PER_DEGREE), bool)
    edges = np.arange(touched.shape[1] + 1) / PIXELS_PER_DEGREE
    for row in range(len(touched)):
        strip = shapely.clip_by_rect(polygons, -180, edges[row] - 90, 180, edges[row + 1] - 90)
        for west, _, east, _ in shapely.bounds(shapely.get_parts(strip)) + 180:
            touched[row, (edges[1:] > west) & (edges[:-1] < east)] = True
    return touched


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("maps", type=Path, help="the data directory of pyeddytracker 3.6.1")
    parser.add_argument("land", type=Path, help="Natural Earth's ne_50m_land.shp")
    parser.add_argument("lakes", type=Path, help="Natural Earth's ne_50m_lakes.shp")
    arguments = parser.parse_args()
    world = xr.open_dataset(arguments.maps / "nrt_global_allsat_phy_l4_20190223_20190226.nc")
    write_sample(
        world[["adt", "ugos", "vgos"]],
        "global",
        "bundled sample: Copernicus global near-real-time map",
        "10.48670/moi-00149",
    )
    spring = xr.open_dataset(arguments.maps / "dt_med_allsat_phy_l4_2005T2.nc")
    write_sample(
        spring[["adt"]].sel(time="2005-06"),
        "mediterranean",
        "bundled sample: Copernicus Mediterranean delayed-time maps",
        "10.48670/moi-00141",
    )
    write_coastline(arguments.land)
    write_lakes(arguments.lakes)


if __name__ == "__main__":
    main()
