"""The separation between drifters and particles that a forecast advects from the same start."""

import numpy as np
import pandas as pd
import xarray as xr
from pyproj import Geod

from geodino.geo.variables import detect_variable_set
from geodino.ingest.files import expand_input_paths
from geodino.ingest.points.trajectories import read_trajectories
from geodino.ingest.variable_names import Naming
from geodino.ocean.evaluation.compatibility import TruthSource
from geodino.ocean.evaluation.truth import AXES, match_forecast_to_truth
from geodino.ocean.products.drift import simulate_drift
from geodino.ocean.products.ensemble import compute_ensemble_mean
from geodino.runtime.outputs import identify_file

MAX_FIX_GAP = pd.Timedelta(hours=25)  # a position is not interpolated across a longer gap


def read_drifter_fixes(truth: TruthSource, variables: Naming | None) -> pd.DataFrame:
    """Apply `read_trajectories` to each input, except Geo-DINO's own files, which globs match."""
    items = truth if isinstance(truth, list | tuple) else [truth]
    sources: list = []
    for item in items:
        if isinstance(item, xr.Dataset | pd.DataFrame):
            sources.append(item)
        else:
            sources += [path for path in expand_input_paths(item) if identify_file(path) is None]
    if not sources:
        return pd.DataFrame()
    tables = [read_trajectories(source, variables) for source in sources]
    return pd.concat(tables).drop_duplicates(["id", "time"]).sort_values("time")


def accumulate_separation_sums(
    forecast: xr.Dataset, start_map: xr.Dataset, fixes: pd.DataFrame
) -> dict[int, dict[str, float]]:
    """Release a particle at each drogued drifter's position at the start, and sum the distances.

    A pair counts at a lead if the drifter has a position then, and neither the forecast's particle
    nor that of persistence has left the maps. A stranded particle stays where it stranded.

    Args:
        forecast: With daily leads from 0. An ensemble's mean current is used.
        start_map: The velocities that persistence holds fixed, on any grid.
        fixes: The result of `read_drifter_fixes`.

    Returns:
        For each lead from 1 that has a pair, the sums `separation` and `persistence_separation`
        in km, and the count `trajectories`.
    """
    if fixes.empty:
        return {}
    times = forecast.indexes["time"]
    observed = _interpolate_fixes(fixes[fixes.drogued], times)
    observed = observed[np.isfinite(observed[:, 0, 0])]
    if not len(observed) or min(forecast.sizes[axis] for axis in AXES) < 2:
        return {}
    names = list(detect_variable_set(forecast).forecast[:2])
    flow = compute_ensemble_mean(forecast[names])[names]
    fixed = match_forecast_to_truth(start_map, flow.isel(time=0))[names]
    persistence = flow.copy(data={n: np.broadcast_to(fixed[n], flow[n].shape) for n in names})
    distances_km = np.array([_measure_separation(each, observed) for each in (flow, persistence)])
    is_pair = np.isfinite(distances_km).all(axis=0)
    forecast_km, persistence_km = distances_km.sum(axis=1, where=is_pair)
    return {
        lead: {
            "separation": forecast_km[lead],
            "persistence_separation": persistence_km[lead],
            "trajectories": count,
        }
        for lead, count in enumerate(is_pair.sum(axis=0))
        if lead and count
    }


def _measure_separation(flow: xr.Dataset, observed: np.ndarray) -> np.ndarray:
    """Return the distance in km on (trajectory, time) from particles advected by `flow`."""
    latitude, longitude = observed.swapaxes(0, 1)
    drift = simulate_drift(flow, latitude[:, 0], longitude[:, 0], samples=0, skip_invalid=True)
    daily = drift.sel(time=flow.time.values).transpose("trajectory", "time")
    simulated = daily.longitude.values, daily.latitude.values
    return Geod(ellps="WGS84").inv(longitude, latitude, *simulated)[2] / 1e3


def _interpolate_fixes(fixes: pd.DataFrame, times: pd.DatetimeIndex) -> np.ndarray:
    """Return (drifter, latitude or longitude, time), NaN outside a record and within its gaps."""
    fixes = fixes[fixes.time.between(times[0] - MAX_FIX_GAP, times[-1] + MAX_FIX_GAP)]
    targets = ((times - times[0]) / MAX_FIX_GAP).to_numpy()
    positions = []
    for _, track in fixes.groupby("id"):
        elapsed = ((track.time - times[0]) / MAX_FIX_GAP).to_numpy()
        bounds = np.concatenate([[-np.inf], elapsed, [np.inf]])
        gaps = (
            bounds[bounds.searchsorted(targets)] - bounds[bounds.searchsorted(targets, "right") - 1]
        )
        degrees = track.latitude.to_numpy(), np.unwrap(track.longitude.to_numpy(), period=360)
        positions.append(
            [np.where(gaps <= 1, np.interp(targets, elapsed, d), np.nan) for d in degrees]
        )
    return np.reshape(positions, (-1, 2, times.size))
