"""The areas that probably hold a drifting object, and a drift as NetCDF or GeoJSON."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from contourpy import contour_generator

from geodino.geo.coastline import clip_land, is_lake
from geodino.geo.earth import METRES_PER_DEGREE
from geodino.geo.regions import Box
from geodino.ocean.products.advection import OUTSIDE, STRANDED
from geodino.ocean.products.writers import Feature, check_suffix, format_times, write_geojson
from geodino.runtime.datasets import write_dataset
from geodino.runtime.formats import DRIFT

PROBABILITIES = (0.5, 0.9)
SUFFIXES = (".nc", ".geojson")

_GRID_SIZE = 64
_GRID_MARGIN_BANDWIDTHS = 4
_MAX_KERNELS = 1000
_MIN_SAMPLES = 10
_MIN_VARIANCE = 1e-6  # in degrees², which is (100 m)²
_HOURS_PER_DAY = 24


class Area(NamedTuple):
    """Where an object is at `time` with `probability`. `outline` is in unbroken degrees."""

    trajectory: int
    time: np.datetime64
    probability: float
    outline: shapely.Geometry

    @property
    def square_km(self) -> float:
        cosine = math.cos(math.radians(self.outline.centroid.y))
        return self.outline.area * cosine * (METRES_PER_DEGREE / 1000) ** 2


def select_daily(drift: xr.Dataset) -> xr.Dataset:
    """Select each whole day after the release, and the end."""
    last = drift.sizes["time"] - 1
    return drift.isel(time=[*range(_HOURS_PER_DAY, last, _HOURS_PER_DAY), last])


def compute_areas(drift: xr.Dataset, probabilities: Sequence[float] = PROBABILITIES) -> list[Area]:
    """Compute the highest-density areas of the perturbed particles, without land.

    An area is left out if too many particles have left the forecast for it to be known.

    Args:
        drift: From `simulate_drift`, at the times for which areas are needed; see `select_daily`.
        probabilities: The fractions of the particles that the areas hold.
    """
    if "sample" not in drift.dims:
        return []
    drift = drift if "time" in drift.dims else drift.expand_dims("time")
    clouds = [
        drift[f"sample_{name}"].transpose("trajectory", "time", "sample")
        for name in ("longitude", "latitude")
    ]
    areas = [
        Area(trajectory, time, probability, outline)
        for trajectory, series in zip(
            drift.trajectory.values.tolist(), np.stack(clouds, -1), strict=True
        )
        for time, cloud in zip(drift.time.values, series, strict=True)
        for probability, outline in _contour_density(cloud.astype(float), probabilities)
    ]
    if not areas:
        return areas
    west, south, east, north = shapely.total_bounds([area.outline for area in areas])
    land = clip_land(Box(west, east, south, north))
    centre = (np.array(np.nanmedian(cloud)) for cloud in reversed(clouds))
    if is_lake(*centre):  # the coastline has no lakes
        return areas
    at_sea = (area._replace(outline=area.outline - land) for area in areas)
    return [area for area in at_sea if area.outline.area]


def summarise_drift(drift: xr.Dataset) -> pd.DataFrame:
    """Return the first object's median position, areas in km² and fate, on each day."""
    daily = select_daily(drift.isel(trajectory=[0]))
    first = daily.squeeze("trajectory")
    table = pd.DataFrame(index=daily.indexes["time"])
    for name in ("latitude", "longitude"):
        table[name] = pd.DataFrame(np.atleast_2d(first[name])).median(skipna=True).to_numpy()
    for probability in PROBABILITIES:
        table[probability] = np.nan
    for area in compute_areas(daily):
        table.loc[area.time, area.probability] = area.square_km
    status = np.atleast_2d(first.get("sample_status", first.status))
    return table.assign(stranded=(status == STRANDED).mean(0), outside=(status == OUTSIDE).mean(0))


def write_drift(drift: xr.Dataset, path: str | Path, *, overwrite: bool = False) -> None:
    """Write the result of `simulate_drift` as CF NetCDF (.nc), or as GeoJSON with daily areas."""
    if check_suffix(path, SUFFIXES) == ".nc":
        write_dataset(drift, path, DRIFT, overwrite=overwrite)
    else:
        write_geojson(_build_features(drift), path, DRIFT, drift.attrs, overwrite=overwrite)


def _contour_density(
    cloud: np.ndarray, probabilities: Sequence[float]
) -> Iterator[tuple[float, shapely.Geometry]]:
    """Contour a Gaussian kernel density of (longitude, latitude), shape (sample, 2).

    Each level is a quantile of the samples' leave-one-out densities, so a new sample falls inside
    with the stated probability whatever the bandwidth.
    """
    is_known = np.isfinite(cloud).all(axis=1)
    points = cloud[is_known][:_MAX_KERNELS]
    if len(points) < _MIN_SAMPLES:
        return
    variances, axes = np.linalg.eigh(np.cov(points.T))
    to_degrees = axes * np.sqrt(variances + _MIN_VARIANCE) * len(points) ** (-1 / 6)  # Scott's rule
    x, y = np.linalg.solve(to_degrees, (points - points.mean(axis=0)).T)

    def compute_kernel(targets: np.ndarray, sources: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * (targets[:, None] - sources) ** 2)

    margin = _GRID_MARGIN_BANDWIDTHS
    grid_x, grid_y = (np.linspace(z.min() - margin, z.max() + margin, _GRID_SIZE) for z in (x, y))
    contours = contour_generator(
        grid_x,
        grid_y,
        compute_kernel(grid_y, y) @ compute_kernel(grid_x, x).T,
        fill_type="OuterOffset",
    )
    held_out = np.einsum("ij,ij->i", compute_kernel(x, x), compute_kernel(y, y)) - 1
    for probability in (each for each in probabilities if each < is_known.mean()):
        level = max(np.quantile(held_out, 1 - probability / is_known.mean()), math.exp(-margin))
        polygons = []
        for vertices, offsets in zip(*contours.filled(level, np.inf), strict=True):
            shell, *holes = np.split(vertices @ to_degrees.T + points.mean(axis=0), offsets[1:-1])
            polygons.append(shapely.Polygon(shell, holes))
        if polygons:
            yield (
                probability,
                shapely.make_valid(shapely.MultiPolygon(polygons), method="structure"),
            )


def _build_features(drift: xr.Dataset) -> Iterator[Feature]:
    times = format_times(drift.time.values)
    shape = -1, drift.sizes["trajectory"], len(times)
    latitude, longitude, status = (
        drift[name].values.reshape(shape) for name in ("latitude", "longitude", "status")
    )
    meanings = drift.status.attrs["flag_meanings"].split()
    for member, trajectory in np.ndindex(status.shape[:2]):
        line = np.column_stack([longitude[member, trajectory], latitude[member, trajectory]])
        # Positions are NaN after a particle leaves, and repeat after it strands.
        count = min((status[member, trajectory] == 0).sum() + 1, np.isfinite(line[:, 0]).sum())
        properties = {"kind": "trajectory", "trajectory": trajectory}
        properties |= {"member": member} if "member" in drift.dims else {}
        if count > 1:
            properties |= {"start": str(times[0]), "end": str(times[count - 1])}
            properties["status"] = meanings[status[member, trajectory, -1]]
            yield shapely.linestrings(line[:count].astype(float)), properties
    for area in compute_areas(select_daily(drift)):
        yield (
            area.outline,
            {
                "kind": "area",
                "trajectory": area.trajectory,
                "time": str(format_times(area.time)),
                "probability": area.probability,
                "area_km2": round(area.square_km),
            },
        )
