"""The sparsity sweep: hindcasts over start dates, densities, samplings and methods."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from geodino.errors import GeoDinoError
from geodino.geo.regions import resolve_box
from geodino.geo.variables import HISTORY_DAYS
from geodino.ingest import intersect_with_coverage
from geodino.ingest.times import DateLike
from geodino.ocean.evaluation import DEFAULT_THRESHOLD
from geodino.ocean.evaluation.accumulator import compute_all_scores
from geodino.ocean.evaluation.bootstrap import assign_blocks, compute_intervals
from geodino.ocean.evaluation.cases import HindcastDataset
from geodino.ocean.evaluation.hindcast import Hindcast
from geodino.ocean.inference.forecaster import Forecaster
from geodino.ocean.inference.options import ForecastOptions
from geodino.ocean.inference.registry import METHODS, load_forecaster
from geodino.ocean.products.quantities import parse_speed
from geodino.runtime.formats import SWEEP
from geodino.runtime.parallel import map_in_parallel
from geodino.runtime.progress import track_progress

DENSITIES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
DEFAULT_METHODS = {
    "maps": ("geodino", "persistence", "extrapolation"),
    "tracks": ("geodino", "oi"),
    "drifters": ("geodino",),
}


def run_sweep(
    observations: xr.Dataset,
    *,
    region: str | None = None,
    bbox: Sequence[float] | None = None,
    densities: float | Sequence[float] = DENSITIES,
    methods: str | Sequence[str] | Mapping[str, Forecaster] | None = None,
    sampling: str | Sequence[str] = "random",
    start: DateLike | None = None,
    end: DateLike | None = None,
    every: int | None = None,
    days: int = 10,
    history_days: int = HISTORY_DAYS,
    seed: int = 0,
    members: int = 0,
    threshold: float | str = DEFAULT_THRESHOLD,
    model: str | Path | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> xr.Dataset:
    """Hindcast a series at each density, and pool the scores over start dates.

    Args:
        observations: Normalised observations.
        region: A named region. With neither this nor `bbox`, the whole input is scored.
        bbox: (west, east, south, north) in degrees.
        densities: The fractions of each day's observations to keep, each in (0, 1].
        methods: Names, "all", or a mapping from names to forecasters; None for `DEFAULT_METHODS`.
        sampling: One or more of "random", "fixed" and "tracks".
        start: The first start date.
        end: The last start date.
        every: Days between start dates; None for at most eight start dates.
        days: The longest lead.
        history_days: The days of input to each forecast, the start date included.
        seed: The seed of the sampling, the ensemble and the bootstrap.
        members: The size of Geo-DINO's ensemble; 0 for a single forecast.
        threshold: The speed of the Brier score, in m/s or as text with a unit, such as "1kn".
        model: The path of Geo-DINO's weights; None for the bundled ones.
        device: "auto", "cpu", "cuda" or "mps".
        scheduler: The address of a dask scheduler; None for local threads.

    Returns:
        Scores on (forecaster, sampling, density, lead), in SI units. Each lead is pooled over the
        start dates that have a truth at that lead.
    """
    samplings, fractions = (
        _list_unique(sampling, "sampling"),
        sorted(_list_unique(densities, "density")),
    )
    for density, pattern in product(fractions, samplings):
        ForecastOptions(density=density, sampling=pattern, seed=seed, members=members)  # validates
    threshold = parse_speed(threshold)
    box = intersect_with_coverage(observations, resolve_box(region, bbox))
    dataset = HindcastDataset(observations, box, days, history_days)
    starts = dataset.select_start_dates(start, end, every)
    if isinstance(methods, Mapping):
        forecasters = methods
    else:
        names = _resolve_method_names(methods, dataset.source)
        forecasters = {
            name: load_forecaster(name, model, device, members * (name == "geodino"), seed)
            for name in names
        }
    hindcast = Hindcast(
        forecasters, samplings, [float(fraction) for fraction in fractions], seed, threshold
    )
    results = map_in_parallel(hindcast.score_case, dataset.read_cases(starts), scheduler)
    blocks = _pool_blocks(
        track_progress(results, "Hindcasting", len(starts)), assign_blocks(starts, days)
    )
    blocks = blocks.sel(forecaster=list(forecasters), sampling=samplings)
    result = compute_all_scores(blocks.sum("block"), dataset.source)
    result = result.assign(compute_intervals(blocks, seed))
    if dataset.source == "maps":
        result = result.merge(hindcast.build_example(dataset, starts))
    return result.assign_attrs(
        SWEEP.attributes,
        title="Geo-DINO sparsity sweep",
        source=observations.attrs.get("source", ""),
        credit=observations.attrs.get("credit", ""),
        sample=observations.attrs.get("sample", 0),
        region=box.name,
        first_start=f"{starts[0]:%Y-%m-%d}",
        last_start=f"{starts[-1]:%Y-%m-%d}",
        history_days=history_days,
        seed=seed,
        members=members,
        model_hash=forecasters["geodino"].fingerprint if "geodino" in forecasters else "",
        threshold=threshold,
    )


def _resolve_method_names(methods: str | Sequence[str] | None, source: str) -> Sequence[str]:
    names = _list_unique(methods or DEFAULT_METHODS[source], "method")
    if names != ["all"]:
        return names
    return (
        [name for name in METHODS if name != "oi"] if source == "maps" else DEFAULT_METHODS[source]
    )


def _list_unique(values: ArrayLike, parameter: str) -> list:
    if not np.size(values):
        raise GeoDinoError(f"There is no {parameter} to sweep; give at least one.")
    return list(dict.fromkeys(np.atleast_1d(values).tolist()))


def _pool_blocks(results: Iterable[xr.Dataset], block_indices: pd.Series) -> xr.Dataset:
    """Add the partial sums of each block of start dates as they arrive, to bound the memory."""
    blocks: dict[int, xr.Dataset] = {}
    for sums in filter(None, results):
        block = block_indices[sums.attrs["start"]]
        blocks[block] = (
            _stack_blocks([blocks[block], sums]).sum("block") if block in blocks else sums
        )
    if not blocks:
        raise GeoDinoError(
            "The box has nothing to score on a start date and after it; choose one over the sea "
            "and, for maps of height, more than 5° from the equator."
        )
    return _stack_blocks(list(blocks.values()))


def _stack_blocks(sums: list[xr.Dataset]) -> xr.Dataset:
    return xr.concat(sums, "block", join="outer", fill_value=0, combine_attrs="drop")
