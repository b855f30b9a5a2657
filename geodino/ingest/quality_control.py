"""Quality control of maps and points, by one test against a local analysis of the others.

The analysis at an observation is the median of its neighbours, and its uncertainty is their
median absolute deviation (MAD). The observation is rejected if

    |value - median| > tolerance + 7.5 MAD,

that is, five robust standard deviations. The tolerance is tripled where a neighbour has a similar
value, so a narrow jet is kept. Every test uses only the window that it is given.
"""

from collections import Counter

import numpy as np
import pandas as pd
import scipy  # imports its submodules at first use, which maps never reach
import xarray as xr

from geodino.geo.coastline import is_lake
from geodino.geo.earth import EARTH_RADIUS, METRES_PER_DEGREE
from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.geo.regions import Box
from geodino.geo.variables import detect_variable_set
from geodino.ingest.gridded.grids import to_unit_vectors
from geodino.ingest.rejections import describe_rejections, to_attributes, total_rejections

__all__ = ["describe_rejections", "find_point_outliers", "screen_observations", "total_rejections"]

# Tolerances, in m or m/s.
HEIGHT_TOLERANCE = 0.25
VELOCITY_TOLERANCE = 0.75
_MAP_HEIGHT_TOLERANCE = 0.15
_MAP_VELOCITY_TOLERANCE = 0.6
_PLATFORM_TOLERANCE = 1.0  # between a drifter's daily mean and other drifters or a map
_PASS_TOLERANCE = 0.1
_SHORT_PASS_TOLERANCE = 0.8  # over the number of blocks, since a short pass may be all one eddy

_MAD_FACTOR = 7.5
_PASS_MAD_FACTOR = 2.5
_CORROBORATION_FACTOR = 3.0
_MIN_NEIGHBOUR_COUNT = 3
_MIN_OTHER_PASS_COUNT = 2

_STENCIL_RADIUS = 2  # cells
_MAX_MAP_ITERATIONS = 4  # each removes the rim of a block of bad cells
_REFERENCE_SPACING_DEGREES = 0.25  # the tolerance of coarser maps grows with their spacing
_MAP_AGE_SCALE_DAYS = 7.0  # a map this much older or newer than a point doubles the tolerance

_NEIGHBOUR_COUNT = 8
_NEIGHBOUR_RADIUS_M = 100e3
_ISOLATION_SCALE_M = 50e3  # a nearest neighbour this far away doubles the tolerance
_TIME_SCALE_M_S = 0.5  # converts a time difference to a distance
_GROUP_SEPARATION_M = 1e7

_PASS_NEIGHBOUR_COUNT = 24
_PASS_RADIUS_M = 300e3
_PASS_SLOT_S = 300
_PASS_LINK_M = 250e3
_PASS_TIME_SCALE_M_S = 2e3  # blocks of one pass are at most two minutes apart
_INLAND_DISTANCE_M = 25e3


def screen_observations(window: xr.Dataset, count_box: Box | None = None) -> xr.Dataset:
    """Remove spikes in maps, inland points, outlying points and biased altimeter passes.

    Args:
        window: Loaded canonical observations with a `sea` coordinate. They are not modified.
        count_box: The box whose rejections are counted; by default the whole window.

    Returns:
        The window with NaN for rejected cells, without rejected points, and with an attribute
        `rejected_<reason>` for each reason that occurred.
    """
    counts: Counter[str] = Counter()
    count_box = count_box or Box(-np.inf, np.inf, -np.inf, np.inf)
    kind = detect_variable_set(window)
    latitude, longitude = window.latitude.values, window.longitude.values
    if min(latitude.size, longitude.size) < 2:
        return window
    if names := [name for name in kind.observed if name in window]:
        coarseness = max((latitude[1] - latitude[0]) / _REFERENCE_SPACING_DEGREES, 1)
        tolerance = _MAP_HEIGHT_TOLERANCE * coarseness if kind.height else _MAP_VELOCITY_TOLERANCE
        is_spike = np.any(
            [[_find_map_spikes(day, tolerance) for day in window[name].values] for name in names], 0
        )
        if is_spike.any():
            window = window.assign({name: window[name].where(~is_spike) for name in names})
            is_counted = count_box.contains_points(latitude[:, None], longitude)
            counts["map_spike"] = int((is_spike & is_counted).sum())
    if window.sizes.get("obs"):
        reasons = _classify_points(window)
        is_counted = count_box.contains_points(
            window.obs_latitude.values, window.obs_longitude.values
        )
        counts.update(reasons[is_counted & (reasons != "")])
        window = window.isel(obs=reasons == "")
    attrs = {key: value for key, value in window.attrs.items() if not key.startswith("rejected_")}
    return window.drop_attrs(deep=False).assign_attrs(attrs | to_attributes(counts))


def find_point_outliers(
    points: pd.DataFrame, columns: list[str], tolerance: float, platform: pd.Series | None = None
) -> np.ndarray:
    """Test each point against the nearest others of its UTC day.

    Args:
        points: Columns `time`, `latitude`, `longitude` and `columns`, without NaN.
        columns: The height in m, or the velocity components in m/s.
        tolerance: In the same units.
        platform: An identifier for each point. If given, only its own points are neighbours.

    Returns:
        A boolean array of shape (point,).
    """
    is_outlier = np.zeros(len(points), bool)
    group = points.time.to_numpy().astype("datetime64[D]").astype(np.int64)
    if platform is not None:
        group = pd.factorize(pd.factorize(platform)[0].astype(np.int64) * 2**20 + group)[0]
    # A point in a one-degree cell whose values all agree passes without a neighbour search.
    cells = points[columns].groupby(
        [group, points.latitude // 1, points.longitude // 1], sort=False
    )
    is_uniform = (cells.transform("max") - cells.transform("min") <= tolerance).all(axis=1)
    is_clear = is_uniform & (cells[columns[0]].transform("size") > _MIN_NEIGHBOUR_COUNT)
    if (rows := np.flatnonzero(~is_clear)).size:
        distances, neighbours = find_neighbours(points, group, rows)
        scaled = tolerance * (1 + distances[:, 0] / _ISOLATION_SCALE_M)
        for values in points[columns].to_numpy().T:
            padded = np.pad(values, (0, 1), constant_values=np.nan)
            is_outlier[rows] |= _is_outlier(values[rows], padded[neighbours], scaled)
    return is_outlier


def find_neighbours(
    points: pd.DataFrame, group: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the nearest other points in space and time of day that have the same integer `group`.

    Returns:
        Distances in m and indices, each (row, neighbour); inf and `len(points)` where too far.
    """
    seconds = (points.time - points.time.dt.floor("D")).dt.total_seconds().to_numpy()
    offset = (group - group.min(initial=0)) * _GROUP_SEPARATION_M + seconds * _TIME_SCALE_M_S
    positions = np.column_stack([compute_positions(points), offset])
    tree = scipy.spatial.KDTree(positions, balanced_tree=False)
    ranks = range(2, _NEIGHBOUR_COUNT + 2)
    return tree.query(positions[rows], ranks, distance_upper_bound=_NEIGHBOUR_RADIUS_M)


def compute_positions(points: pd.DataFrame) -> np.ndarray:
    """Convert `latitude` and `longitude` to Earth-centred coordinates in m, (point, 3)."""
    return EARTH_RADIUS * to_unit_vectors(points.latitude.to_numpy(), points.longitude.to_numpy())


def _is_outlier(
    values: np.ndarray, neighbours: np.ndarray, tolerance: float | np.ndarray
) -> np.ndarray:
    """Apply the module's test to `values` (n,), given `neighbours` (n, k) padded with NaN."""
    median, deviation = _analyse_neighbours(neighbours, _MIN_NEIGHBOUR_COUNT)
    is_corroborated = (abs(neighbours.T - values) <= tolerance).any(axis=0)
    tolerance = np.where(is_corroborated, _CORROBORATION_FACTOR, 1) * tolerance
    return abs(values - median) > tolerance + _MAD_FACTOR * deviation


def _analyse_neighbours(neighbours: np.ndarray, min_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Compute each row's median and MAD; NaN for rows with fewer than `min_count` values."""
    counts, rows = np.isfinite(neighbours).sum(axis=1), np.arange(len(neighbours))

    def compute_median(values: np.ndarray) -> np.ndarray:  # far faster than np.nanmedian
        ordered = np.sort(values, axis=1)
        return (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2

    median = np.where(counts >= min_count, compute_median(neighbours), np.nan)
    return median, compute_median(abs(neighbours - median[:, None]))


def _gather_stencil(
    field: np.ndarray, rows: np.ndarray, columns: np.ndarray, radius: int = _STENCIL_RADIUS
) -> np.ndarray:
    """Gather the square of cells around each (row, column), with NaN beyond the map's edge."""
    padded = np.pad(field, radius, constant_values=np.nan)
    squares = np.lib.stride_tricks.sliding_window_view(padded, (2 * radius + 1,) * 2)
    return squares[rows, columns].reshape(len(rows), (2 * radius + 1) ** 2)


def _find_map_spikes(field: np.ndarray, tolerance: float) -> np.ndarray:
    """Test the cells of one map that jump from an adjacent cell, or have none."""
    remaining = field.copy()
    for _ in range(_MAX_MAP_ITERATIONS):
        has_jump, has_neighbour = np.zeros((2, *field.shape), bool)
        for before, after in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
            step = abs(remaining[after] - remaining[before])
            for side in (before, after):
                has_jump[side] |= step > tolerance
                has_neighbour[side] |= step <= tolerance
        rows, columns = np.nonzero((has_jump | ~has_neighbour) & np.isfinite(remaining))
        stencil = _gather_stencil(remaining, rows, columns)
        stencil[:, stencil.shape[1] // 2] = np.nan
        is_spike = _is_outlier(remaining[rows, columns], stencil, tolerance)
        # Means of opposite neighbours cancel the gradient, which hides spikes within a jet.
        adjacent = _gather_stencil(remaining, rows, columns, radius=1)
        interpolated = (adjacent[:, :4] + adjacent[:, :4:-1]) / 2
        # A sound cell beside a bad block has skewed means, but still equals the median.
        is_apart = abs(adjacent[:, 4] - _analyse_neighbours(adjacent, 1)[0]) > tolerance / 2
        is_spike |= is_apart & _is_outlier(adjacent[:, 4], interpolated, tolerance)
        if not is_spike.any():
            break
        remaining[rows[is_spike], columns[is_spike]] = np.nan
    return np.isnan(remaining) & np.isfinite(field)


def _classify_points(window: xr.Dataset) -> np.ndarray:
    """Return the reason to reject each point, or ""."""
    names = [name for name, variable in window.variables.items() if variable.dims == ("obs",)]
    points = pd.DataFrame({str(name).removeprefix("obs_"): window[name].values for name in names})
    for axis, index in (("latitude", "row"), ("longitude", "column")):
        centres = window[axis].values
        cells = np.rint((points[axis] - centres[0]) / (centres[1] - centres[0])).astype(int)
        points[index] = cells.where(cells.between(0, centres.size - 1), -1)
    points["is_on_grid"] = (points.row >= 0) & (points.column >= 0)
    reasons = np.where(_is_inland(window, points), "inland", "").astype(object)
    kind = detect_variable_set(window)
    for height in {"adt", "sla"} & set(points):
        heights = points[points[height].notna() & (reasons == "")].rename(columns={height: "value"})
        background, is_outlier = _compare_with_maps(window.get(height), heights, HEIGHT_TOLERANCE)
        # An offset that most passes share is the maps' datum, and no error of the passes.
        offsets = (heights.value - background).groupby(heights.time.dt.floor("h")).median().dropna()
        if len(offsets) > _MIN_OTHER_PASS_COUNT and abs(offsets.median()) > _PASS_TOLERANCE:
            heights = heights.assign(value=heights.value - offsets.median())
            background, is_outlier = _compare_with_maps(window[height], heights, HEIGHT_TOLERANCE)
        is_outlier |= find_point_outliers(heights, ["value"], HEIGHT_TOLERANCE)
        reasons[heights.index[is_outlier]] = "outlier"
        reasons[heights.index[_is_in_biased_pass(heights, background)]] = "biased_pass"
    if "uo" in points:
        velocities = points[points.uo.notna() & points.vo.notna() & (reasons == "")]
        is_outlier = find_point_outliers(velocities, ["uo", "vo"], _PLATFORM_TOLERANCE)
        maps = add_geostrophic_velocities(window) if len(velocities) else window
        for component, name in (("uo", kind.east), ("vo", kind.north)):
            values = velocities.rename(columns={component: "value"})
            is_outlier |= _compare_with_maps(maps.get(name), values, _PLATFORM_TOLERANCE)[1]
        reasons[velocities.index[is_outlier]] = "outlier"
    return reasons


def _is_inland(window: xr.Dataset, points: pd.DataFrame) -> np.ndarray:
    sea, rows, columns = window.sea.values, points.row.to_numpy(), points.column.to_numpy()
    is_inland = points.is_on_grid.to_numpy() & ~sea[rows, columns].astype(bool)
    is_inland &= ~is_lake(points.latitude.to_numpy(), points.longitude.to_numpy())
    spacing_m = float(window.latitude[1] - window.latitude[0]) * METRES_PER_DEGREE
    radius = int(np.ceil(_INLAND_DISTANCE_M / spacing_m))
    nearby = _gather_stencil(sea.astype(np.float16), rows[is_inland], columns[is_inland], radius)
    is_inland[is_inland] = ~(nearby == 1).any(axis=1)
    return is_inland


def _compare_with_maps(
    maps: xr.DataArray | None, points: pd.DataFrame, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest map's value at each point (NaN if none), and the outliers against it."""
    background, is_outlier = np.full(len(points), np.nan), np.zeros(len(points), bool)
    if maps is None or not (days := np.flatnonzero(np.isfinite(maps.values).any((1, 2)))).size:
        return background, is_outlier
    values, rows, columns = (points[name].to_numpy() for name in ("value", "row", "column"))
    for day, indices in points.groupby(points.time.dt.floor("D")).indices.items():
        ages = abs(maps.indexes["time"][days] - day).days
        field = maps.values[days[ages.argmin()]]
        scaled = tolerance * (1 + ages.min() / _MAP_AGE_SCALE_DAYS)
        indices = indices[points.is_on_grid.to_numpy()[indices]]
        background[indices] = field[rows[indices], columns[indices]]
        indices = indices[~(abs(values[indices] - background[indices]) <= scaled)]
        stencil = _gather_stencil(field, rows[indices], columns[indices])
        is_outlier[indices] = _is_outlier(values[indices], stencil, scaled)
    return background, is_outlier


def _is_in_biased_pass(heights: pd.DataFrame, background: np.ndarray) -> np.ndarray:
    """Test each pass's median departure from the maps or, without them, from the other passes.

    A pass is reduced to blocks of one degree, so the cost does not grow with its resolution.
    """
    if heights.empty:
        return np.zeros(0, bool)
    seconds = (heights.time - heights.time.min().floor("D")).dt.total_seconds()
    table = heights[["latitude", "longitude", "value"]].assign(
        seconds=seconds, departure=heights.value - background
    )
    grouped = table.groupby([seconds // _PASS_SLOT_S, table.latitude // 1, table.longitude // 1])
    blocks = grouped.median().reset_index(drop=True)
    positions = compute_positions(blocks)
    tree = scipy.spatial.KDTree(np.column_stack([positions, blocks.seconds * _PASS_TIME_SCALE_M_S]))
    links = tree.sparse_distance_matrix(tree, _PASS_LINK_M, output_type="coo_matrix")
    passes = scipy.sparse.csgraph.connected_components(links, directed=False)[1]

    distances, neighbours = scipy.spatial.KDTree(positions).query(
        positions, _PASS_NEIGHBOUR_COUNT, distance_upper_bound=_PASS_RADIUS_M
    )
    # Every other pass has one vote: its nearest block.
    neighbour_passes = np.pad(passes, (0, 1), constant_values=-1)[neighbours]
    is_repeated = np.tril(neighbour_passes[:, :, None] == neighbour_passes[:, None], -1).any(axis=2)
    is_vote = ~is_repeated & (neighbour_passes != passes[:, None]) & (neighbour_passes >= 0)
    votes = np.where(
        is_vote, np.pad(blocks.value, (0, 1), constant_values=np.nan)[neighbours], np.nan
    )
    median, deviation = _analyse_neighbours(votes, _MIN_OTHER_PASS_COUNT)
    distance = _analyse_neighbours(np.where(is_vote, distances, np.nan), 1)[0]
    has_map = blocks.departure.notna()
    tests = pd.DataFrame(
        {
            "departure": blocks.departure.fillna(blocks.value - median),
            "deviation": np.where(has_map, 0, deviation),
            "distance": np.where(has_map, 0, distance),
        }
    ).dropna()
    by_pass = tests.groupby(passes[tests.index])
    medians = by_pass.median()
    scatter = abs(tests.departure - by_pass.departure.transform("median"))
    limit = (
        _PASS_TOLERANCE * (1 + medians.distance / _NEIGHBOUR_RADIUS_M)
        + _SHORT_PASS_TOLERANCE / by_pass.size()
        + _PASS_MAD_FACTOR
        * np.maximum(medians.deviation, scatter.groupby(passes[tests.index]).median())
    )
    return np.isin(passes, medians.index[abs(medians.departure) > limit])[grouped.ngroup()]
