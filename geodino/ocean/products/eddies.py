"""Eddies as closed contours of height around one extremum, and their tracks."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
import xarray as xr
from contourpy import contour_generator

from geodino.errors import GeoDinoError
from geodino.geo.earth import EARTH_ROTATION, EQUATORIAL_LATITUDE, GRAVITY, METRES_PER_DEGREE
from geodino.geo.regions import wrap_longitude
from geodino.ocean.products.ensemble import check_forecast, describe_product, get_variable_set
from geodino.ocean.products.height import compute_height
from geodino.runtime.formats import EDDIES

MIN_AMPLITUDE = 0.02  # m
MAX_RADIUS_KM = 250.0
MIN_CIRCULARITY = 0.6  # 4π area / perimeter², which an ellipse of axes 3.5 to 1 has
MAX_TRACK_GAP = np.timedelta64(2, "D")
VERTEX_COUNT = 48

_KM_PER_DEGREE = METRES_PER_DEGREE / 1000
_SEARCH_RADIUS_KM = 1.5 * MAX_RADIUS_KM
_LEVEL_FRACTIONS = (0.99, 0.9, 0.8, 0.65, 0.5, 0.35, 0.2, 0.1)  # of the peak's prominence
_VERTEX_FRACTIONS = np.linspace(0, 1, VERTEX_COUNT)
_SEAM_DEGREES = 8.0
_NEIGHBOURS = list(itertools.product((-1, 0, 1), repeat=2))
_UNITS = {
    "latitude": "degrees_north",
    "longitude": "degrees_east",
    "amplitude": "m",
    "radius_km": "km",
    "swirl_speed": "m s-1",
}


def detect_eddies(
    forecast: xr.Dataset, min_amplitude: float = MIN_AMPLITUDE, height: xr.DataArray | None = None
) -> xr.Dataset:
    """Detect the eddies of each day in the mean forecast, and link them into tracks.

    Args:
        forecast: With or without members and heights.
        min_amplitude: The least height difference between an eddy's centre and outline, in m.
        height: The result of `compute_height(forecast)`, if it is at hand.

    Returns:
        On `eddy`, one for each eddy and day: `time`, `track`, the centre's `latitude` and
        `longitude`, `polarity` ("cyclonic" or "anticyclonic"), `amplitude` (m), `radius_km`,
        `swirl_speed` (m/s) and `position_std_km`. On (eddy, vertex): `outline_latitude` and
        `outline_longitude`.
    """
    if not 0 < min_amplitude < math.inf:
        raise GeoDinoError(f"Cannot use min_amplitude={min_amplitude}; give a height above 0 m.")
    forecast = check_forecast(forecast)
    height = compute_height(forecast) if height is None else height
    latitude, longitude = (height[name].values.astype(float) for name in ("latitude", "longitude"))
    spacing = np.diff(longitude).mean()
    # A grid around the globe is extended across its seam.
    seam = math.ceil(_SEAM_DEGREES / spacing) if np.ptp(longitude) > 360 - 1.5 * spacing else 0
    columns = np.arange(-seam, longitude.size + seam)
    extended = longitude[0] + spacing * columns

    records, outlines, cells = [], [], []
    for index, (time, values) in enumerate(zip(height.time.values, height.values, strict=True)):
        # A low is cyclonic in either hemisphere.
        for sign, polarity in ((-1, "cyclonic"), (1, "anticyclonic")):
            surface = sign * values.take(columns, axis=1, mode="wrap").astype(float)
            for row, column, prominence in _find_peaks(surface, min_amplitude):
                if (
                    abs(latitude[row]) < EQUATORIAL_LATITUDE
                    or not 0 <= columns[column] < longitude.size
                ):
                    continue
                amplitudes = [prominence * fraction for fraction in _LEVEL_FRACTIONS]
                amplitudes = [amplitude for amplitude in amplitudes if amplitude >= min_amplitude]
                if eddy := _measure_eddy(surface, latitude, extended, row, column, amplitudes):
                    records.append({"time": time, "polarity": polarity, **eddy[0]})
                    outlines.append(eddy[1])
                    cells.append((index, row, columns[column]))

    def get_column(name: str, dtype: str = "float") -> np.ndarray:
        return np.array([record[name] for record in records], dtype)

    outline = np.reshape(outlines, (-1, VERTEX_COUNT, 2))
    velocity_std = _read_velocity_std(forecast, np.array(cells, int).reshape(-1, 3))
    # An error of the velocity moves the point where it is zero by the error over the gradient.
    position_std_km = velocity_std / get_column("angular_velocity") / 1000
    eddies = xr.Dataset(
        {name: ("eddy", get_column(name), {"units": units}) for name, units in _UNITS.items()}
        | {
            "polarity": ("eddy", get_column("polarity", "str")),
            "position_std_km": ("eddy", position_std_km, {"units": "km"}),
            "outline_latitude": (("eddy", "vertex"), outline[..., 1]),
            "outline_longitude": (("eddy", "vertex"), outline[..., 0]),
        },
        {"time": ("eddy", get_column("time", "datetime64[ns]"))},
        describe_product(forecast, EDDIES),
    )
    return eddies.assign(track=("eddy", _assign_tracks(eddies)))


def _find_peaks(surface: np.ndarray, min_prominence: float) -> Iterator[tuple[int, int, float]]:
    """Yield the row and column of each maximum, and its height above its outermost contour.

    That contour is the lowest that meets no land or edge, and encloses no other maximum of
    `min_prominence`. Lesser maxima are absorbed, from the highest saddle down (a merge tree).
    """
    padded = np.pad(np.where(np.isnan(surface), -np.inf, surface), 1, constant_values=-np.inf)
    width, values = padded.shape[1], padded.ravel()
    offsets = [down * width + right for down, right in _NEIGHBOURS]
    start, stop = width + 1, values.size - width - 1  # the cells that have eight neighbours

    def shift(array: np.ndarray, offset: int = 0) -> np.ndarray:
        return array[start + offset : stop + offset]

    # Each cell points to its highest neighbour, then to the maximum that this leads to. Land is 0.
    highest = functools.reduce(np.maximum, (shift(values, offset) for offset in offsets))
    steps = np.select([shift(values, offset) == highest for offset in offsets], offsets)
    basin = np.pad((np.arange(start, stop) + steps) * np.isfinite(shift(values)), start)
    while not np.array_equal(basin, jumped := basin[basin]):
        basin = jumped

    borders = [start + np.flatnonzero(shift(basin) > shift(basin, offset)) for offset in offsets]
    inner = np.concatenate(borders)
    outer = inner + np.repeat(offsets, [cells.size for cells in borders])
    saddles = np.where(basin[outer] > 0, np.minimum(values[inner], values[outer]), values[inner])
    order = np.argsort(-saddles)
    pairs = (basin[inner] * values.size + basin[outer])[order]
    order = order[np.sort(np.unique(pairs, return_index=True)[1])]

    parent: dict[int, int] = {}  # peaks whose outermost contour is found have the parent 0

    def find_root(peak: int) -> int:
        while peak in parent:
            parent[peak] = parent.get(parent[peak], parent[peak])
            peak = parent[peak]
        return peak

    edges = basin[inner[order]].tolist(), basin[outer[order]].tolist(), saddles[order].tolist()
    for first, second, saddle in zip(*edges, strict=True):
        roots = {find_root(first), find_root(second)}
        if len(roots) == 1:
            continue
        peaks = sorted(roots - {0}, key=values.__getitem__)
        if len(peaks) == 2 and values[peaks[0]] - saddle < min_prominence:
            parent[peaks[0]] = peaks[1]
            continue
        for peak in peaks:
            parent[peak] = 0
            if values[peak] - saddle >= min_prominence:
                yield peak // width - 1, peak % width - 1, values[peak] - saddle


def _measure_eddy(
    surface: np.ndarray,
    latitude: np.ndarray,
    longitude: np.ndarray,
    row: int,
    column: int,
    amplitudes: list[float],
) -> tuple[dict[str, float], np.ndarray] | None:
    """Return the properties and outline of the first contour that has an eddy's size and shape."""
    origin = np.array([longitude[column], latitude[row]])
    scale = _KM_PER_DEGREE * np.array([math.cos(math.radians(latitude[row])), 1])
    x, y = (longitude - origin[0]) * scale[0], (latitude - origin[1]) * scale[1]
    reach = -_SEARCH_RADIUS_KM, _SEARCH_RADIUS_KM
    columns, rows = slice(*x.searchsorted(reach)), slice(*y.searchsorted(reach))
    window = surface[rows, columns]
    if not amplitudes or min(window.shape) < 3:
        return None
    contours = contour_generator(x[columns], y[rows], window)
    for amplitude in amplitudes:
        lines = map(np.asarray, contours.lines(surface[row, column] - amplitude))
        rings = [line for line in lines if _encloses_origin(line)]
        if not rings:
            continue
        vertices = min(rings, key=len)
        steps = vertices[1:] - vertices[:-1]
        area, arc = (
            abs(vertices[1:, 0] @ steps[:, 1] + vertices[:-1, 0] @ steps[:, 1]) / 2,
            np.hypot(*steps.T).cumsum(),
        )
        radius_km = math.sqrt(area / math.pi)
        if radius_km <= MAX_RADIUS_KM and 4 * math.pi * area / arc[-1] ** 2 >= MIN_CIRCULARITY:
            break
    else:
        return None

    # A parabola through three cells on each axis gives the centre, and the curvature there.
    before, peak, after = np.array(
        [surface[row, column - 1 : column + 2], surface[row - 1 : row + 2, column]]
    ).T
    cell_km = np.array([x[column + 1], y[row + 1]])
    second_difference = np.maximum(2 * peak - before - after, 1e-9)
    centre = origin + (after - before) / (2 * second_difference) * cell_km / scale
    curvature = max((second_difference / cell_km**2).mean(), 2 * amplitude / radius_km**2) / 1e6
    speed_per_slope = GRAVITY / (2 * EARTH_ROTATION * abs(math.sin(math.radians(latitude[row]))))
    even, arc = _VERTEX_FRACTIONS * arc[-1], np.append(0, arc)
    outline = np.array([np.interp(even, arc, axis) for axis in vertices.T]).T
    properties = {
        "longitude": centre[0],
        "latitude": centre[1],
        "amplitude": amplitude,
        "radius_km": radius_km,
        "swirl_speed": speed_per_slope * amplitude / (1000 * radius_km),
        "angular_velocity": speed_per_slope * curvature,
    }
    return properties, origin + outline / scale


def _encloses_origin(line: np.ndarray) -> bool:
    """Whether a line is closed, and crosses the positive x axis an odd number of times."""
    if line[0].tolist() != line[-1].tolist():
        return False
    is_north = line[:, 1] > 0
    return bool(
        np.count_nonzero((is_north[1:] != is_north[:-1]) & (line[1:, 0] + line[:-1, 0] > 0)) % 2
    )


def _read_velocity_std(forecast: xr.Dataset, cells: np.ndarray) -> np.ndarray:
    """Return the error of a component in m/s at each (time, row, column); NaN if it is unknown."""
    names = get_variable_set(forecast)
    variances = []
    for name in (names.east, names.north):
        if f"{name}_std" in forecast:
            std = forecast[f"{name}_std"]
        elif "member" in forecast.dims:
            std = forecast[name].std("member", skipna=False)
        else:
            return np.full(len(cells), np.nan)
        variances.append(std.transpose("time", "latitude", "longitude").values[*cells.T] ** 2)
    return np.sqrt(np.mean(variances, axis=0))


def _assign_tracks(eddies: xr.Dataset) -> np.ndarray:
    """Link eddies of one polarity whose centres are within the larger radius, the nearest first."""
    time, polarity, latitude, longitude, radius_km = (
        eddies[name].values for name in ("time", "polarity", "latitude", "longitude", "radius_km")
    )
    track, is_continued = np.full(time.size, -1), np.zeros(time.size, bool)
    for day in np.unique(time):
        new = np.flatnonzero(time == day)
        old = np.flatnonzero((time < day) & (time >= day - MAX_TRACK_GAP) & ~is_continued)
        east = wrap_longitude(longitude[new, None] - longitude[old])
        east *= np.cos(np.radians(latitude[new, None]))
        distance_km = _KM_PER_DEGREE * np.hypot(east, latitude[new, None] - latitude[old])
        is_near = distance_km < np.maximum(radius_km[new, None], radius_km[old])
        rows, columns = np.nonzero(is_near & (polarity[new, None] == polarity[old]))
        for pair in np.argsort(distance_km[rows, columns]):
            current, previous = new[rows[pair]], old[columns[pair]]
            if track[current] < 0 and not is_continued[previous]:
                track[current], is_continued[previous] = track[previous], True
        unlinked = new[track[new] < 0]
        track[unlinked] = track.max() + 1 + np.arange(unlinked.size)
    return track
