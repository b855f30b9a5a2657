"""The forecast of a box of any size: select, sparsify and forecast each tile, then blend."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.geo.sampling import sparsify_observations
from geodino.geo.variables import HISTORY_DAYS, MARGIN_DEGREES, detect_variable_set
from geodino.ingest import get_output_grid, intersect_with_coverage, resolve_start_date, select
from geodino.ingest.quality_control import total_rejections
from geodino.ocean.inference import tiling
from geodino.ocean.inference.cf import add_cf_metadata
from geodino.ocean.inference.forecaster import Forecaster
from geodino.ocean.inference.options import ForecastOptions
from geodino.ocean.inference.plausibility import check_cell_counts, find_implausible_cells
from geodino.ocean.inference.registry import load_forecaster
from geodino.ocean.inference.tile_blending import TileBlender
from geodino.runtime.parallel import map_in_parallel
from geodino.runtime.progress import track_progress

MAX_VALUE_COUNT = 2e9  # in one variable; 30 global days at 0.0625° are a quarter of this


def run_forecast(observations: xr.Dataset, options: ForecastOptions) -> xr.Dataset:
    """Forecast daily maps.

    Args:
        observations: A canonical Dataset, from `ingest.normalise` or `ingest.open_observations`.
        options: The box, the start, the leads and the method.

    Returns:
        A CF Dataset on ([member,] time, latitude, longitude), as in docs/output.md.
    """
    box = intersect_with_coverage(observations, options.box)
    start = resolve_start_date(observations, options.date)
    blender = TileBlender(*get_output_grid(observations, box))
    value_count = blender.sea.size * (options.days + 1) * max(options.members, 1)
    if value_count > MAX_VALUE_COUNT:
        raise GeoDinoError(
            f"The forecast would hold {value_count:,} values a variable, over the limit of "
            f"{MAX_VALUE_COUNT:,.0f}; choose a smaller region, or fewer days or members."
        )
    forecaster = load_forecaster(
        options.method, options.model, options.device, options.members, options.seed
    )

    window_attributes = []  # with each tile's counts of rejected observations

    def read_window(tile: Box) -> tuple[Box, xr.Dataset]:
        window = select(observations, tile.expand_by(MARGIN_DEGREES), start, count_box=tile)
        window_attributes.append(dict(window.attrs))
        return tile, sparsify_observations(window, options.density, options.sampling, options.seed)

    tiles = tiling.split_box(box)
    forecast_tile = partial(_forecast_tile, forecaster, options.days)
    results = map_in_parallel(forecast_tile, map(read_window, tiles), options.scheduler)
    counts: Counter[str] = Counter()
    for tile, maps, tile_counts in track_progress(results, "Forecasting", total=len(tiles)):
        blender.add_tile(tile, maps)
        counts.update(tile_counts)
    rejections = total_rejections(observations, start, window_attributes)
    check_cell_counts(box, start, **counts)

    forecast = add_cf_metadata(blender.to_dataset(), start, observations).assign_attrs(
        region=box.name,
        density=float(options.density),
        sampling=options.sampling,
        seed=options.seed,
        observation_count=counts["observation_count"],
        implausible_count=counts["implausible_count"],
        method=options.method,
        model_hash=forecaster.fingerprint,
        **rejections,
    )
    forecast.encoding["input_paths"] = observations.encoding.get("input_paths", ())
    return forecast


def select_start_observations(observations: xr.Dataset, forecast: xr.Dataset) -> xr.Dataset:
    """Return the observations to plot with `forecast`: its start day's map, and all its points."""
    box = Box(*forecast.longitude.values[[0, -1]], *forecast.latitude.values[[0, -1]])
    history_days = HISTORY_DAYS if "obs" in observations.dims else 1
    window = select(observations, box, pd.Timestamp(forecast.time.values[0]), history_days)
    return sparsify_observations(
        window, *(forecast.attrs[name] for name in ("density", "sampling", "seed"))
    )


def _forecast_tile(
    forecaster: Forecaster, days: int, task: tuple[Box, xr.Dataset]
) -> tuple[Box, xr.Dataset, dict[str, int]]:
    """Return the tile, its maps (only `sea` if it is skipped), and counts of what lies in it."""
    tile, window = task
    overlap = tile.expand_by(tiling.BLEND_DEGREES)
    maps = tiling.crop_to_box(xr.Dataset(coords=window.sea.coords), overlap)
    is_forecast = is_implausible = np.zeros(maps.sea.shape, bool)
    if maps.sea.any() and _count_observations(window, tile.expand_by(MARGIN_DEGREES)):
        variables, window = detect_variable_set(window), tiling.trim_to_sea(window)
        maps = tiling.crop_to_box(forecaster(window, days).assign_coords(sea=window.sea), overlap)
        if (is_implausible := find_implausible_cells(maps, variables)).any():
            maps = maps.where(maps.sea.copy(data=~is_implausible))
        last_lead = maps[variables.observed[0]].isel(time=-1, member=0, missing_dims="ignore")
        is_forecast = last_lead.notnull().transpose("latitude", "longitude").values
    inside = tile.contains_points(maps.latitude.values[:, None], maps.longitude.values)
    counts = {
        "sea_count": int((maps.sea.values & inside).sum()),
        "forecast_count": int((is_forecast & inside).sum()),
        "implausible_count": int((is_implausible & inside).sum()),
        "observation_count": _count_observations(window, tile),
    }
    return tile, maps, counts


def _count_observations(window: xr.Dataset, box: Box) -> int:
    """Count the points in `box`, and its observed cells on every day."""
    count = 0
    if (name := detect_variable_set(window).observed[0]) in window:
        inside = box.contains_points(window.latitude.values[:, None], window.longitude.values)
        count += int((np.isfinite(window[name].values) & inside).sum())
    if "obs" in window.dims:
        inside = box.contains_points(window.obs_latitude.values, window.obs_longitude.values)
        count += int(inside.sum())
    return count
