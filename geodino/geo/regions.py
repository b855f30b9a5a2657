"""Named regions and longitude-latitude boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError


@dataclass(frozen=True)
class Box:
    """A box in degrees. `west < east <= west + 360`, so 170 to 190 crosses the dateline."""

    west: float
    east: float
    south: float
    north: float
    name: str = "box"

    def expand_by(self, degrees: float) -> "Box":
        """Return the box with a margin of `degrees` on every side. Its width may exceed 360°."""
        return replace(
            self,
            west=self.west - degrees,
            east=self.east + degrees,
            south=max(self.south - degrees, -90),
            north=min(self.north + degrees, 90),
        )

    def contains_points(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """Test broadcast positions. The box is half-open, so adjacent tiles share no point."""
        in_rows = (self.south <= latitude) & (latitude < self.north)
        return in_rows & (self.west <= longitude) & (longitude < self.east)

    def __str__(self) -> str:
        return f"{self.west:g} to {self.east:g}°E, {self.south:g} to {self.north:g}°N"


REGIONS = {
    box.name: box
    for box in (
        Box(120, 170, 20, 45, "kuroshio"),
        Box(-82, -40, 25, 50, "gulf-stream"),
        Box(-98, -80, 18, 31, "gulf-of-mexico"),
        Box(10, 45, -45, -25, "agulhas"),
        Box(145, 170, -45, -20, "east-australia"),
        Box(-65, -35, -50, -28, "brazil-malvinas"),
        Box(-6, 37, 30, 46, "mediterranean"),
        Box(-180, 180, -90, 90, "global"),
    )
}


def resolve_box(region: str | None = None, bbox: Sequence[float] | None = None) -> Box | None:
    """Convert a region's name or a bounding box to a `Box`.

    Args:
        region: A key of `REGIONS`, in any letter case.
        bbox: West, east, south and north, in degrees.

    Returns:
        None if neither is given.
    """
    if region is not None and bbox is not None:
        raise GeoDinoError("Both a region and a bbox were given; give only one.")
    if region is not None:
        name = region.strip().lower().replace("_", "-").replace(" ", "-")
        if name not in REGIONS:
            raise GeoDinoError(
                f"Unknown region {region!r}; choose from {', '.join(REGIONS)}, or give a bbox."
            )
        return REGIONS[name]
    if bbox is None:
        return None
    if len(bbox) != 4 or not all(map(math.isfinite, bbox)):
        raise GeoDinoError("A bbox is four numbers: give west, east, south, north in degrees.")
    west, east, south, north = map(float, bbox)
    if not -90 <= south < north <= 90:
        raise GeoDinoError(
            f"The bbox has south {south:g} and north {north:g}; give west, east, south, north, "
            f"with south below north and both within ±90.{describe_geojson_order(bbox)}"
        )
    if east < west:
        east += 360
    if not 0 < east - west <= 360:
        raise GeoDinoError(
            f"The bbox is {east - west:g}° wide; give a west and an east up to 360° apart."
        )
    return Box(west, east, south, north)


def parse_geojson_order(bbox: Sequence[float]) -> Box | None:
    """Read four numbers as west, south, east, north. Return None if they are no such box."""
    west, south, east, north = map(float, bbox)
    east += 360 * (east < west)
    is_valid = -90 <= south < north <= 90 and 0 < east - west <= 360
    return Box(west, east, south, north) if is_valid else None


def describe_geojson_order(bbox: Sequence[float]) -> str:
    """Return a sentence with the corrected `bbox`, or "" if it is invalid in GeoJSON's order."""
    if parse_geojson_order(bbox) is None:
        return ""
    west, south, east, north = bbox
    return (
        " If it is in GeoJSON's order (west, south, east, north), "
        f"give {west:g} {east:g} {south:g} {north:g}."
    )


def get_grid_box(maps: xr.Dataset | xr.DataArray) -> Box:
    """Return the outer edges of a grid's cells, in the grid's own longitudes."""
    (west, east), (south, north) = map(
        _get_axis_edges, (maps.longitude.values, maps.latitude.values)
    )
    return Box(west, east, max(south, -90), min(north, 90), "the forecast")


def _get_axis_edges(centres: np.ndarray) -> tuple[float, float]:
    half = np.ptp(centres) / (centres.size - 1) / 2 if centres.size > 1 else 0.0625
    return float(centres[0] - half), float(centres[-1] + half)


def wrap_longitude(longitude: np.ndarray, west: float = -180) -> np.ndarray:
    """Shift longitudes by multiples of 360° into [west, west + 360)."""
    return longitude - 360 * np.floor((longitude - west) / 360)
