"""Scores without hindsight: each forecast as it was issued, against each complete later day."""

import logging
from datetime import date, timedelta
from typing import Any

import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.geo.variables import HISTORY_DAYS, MARGIN_DEGREES, detect_variable_set
from geodino.ingest import open_observations, select
from geodino.ingest.copernicus import add_margin
from geodino.ocean.daily.archive import FORECAST_FILE, Archive, Run
from geodino.ocean.daily.feed import Feed
from geodino.ocean.evaluation.tables import build_score_table
from geodino.ocean.evaluation.verify import verify_forecast
from geodino.ocean.inference.io import open_forecast
from geodino.ocean.inference.options import MAX_DAYS
from geodino.ocean.products.ensemble import get_variable_set

logger = logging.getLogger(__name__)

SCORES = ["samples", "rmse", "persistence_rmse", "rmse_ratio", "mae"]
COLUMNS = ["start", "valid", "lead", "truth", *SCORES, "model_hash", "bbox"]
GROUP_COLUMNS = ["model_hash", "bbox", "truth"]  # scores that differ in one are never pooled
RECENT_DAYS = 90
LATE_DATA_DAYS = HISTORY_DAYS  # later arrivals for a day are not scored


def update_scores(archive: Archive, box: Box, feed: Feed) -> bool:
    """Score earlier forecasts on each complete day, and return whether a record changed.

    A kind of truth is scored again when it has more values, never because values were revised.
    """
    runs = archive.read_runs()
    has_changed = False
    for run in runs:
        observed, age_days = feed.days.get(run.start), (runs[-1].start - run.start).days
        if run.caught_up or age_days >= LATE_DATA_DAYS or not (observed and observed.is_complete):
            continue
        counts = {k: n for k, n in observed.counts.items() if n > run.truth_counts.get(k, 0)}
        if age_days and "maps" in run.truth_counts:  # a later version has seen later observations
            counts.pop("maps", None)
        if counts:
            outer = add_margin(box, MARGIN_DEGREES)
            truth = select(feed.observations, outer, pd.Timestamp(run.start), 1, screen=False)
            rows = _score_earlier_forecasts(archive, runs, run, truth)
            # A row stays if its forecast has been pruned since.
            rows = run.scores + [row for row in rows if row["truth"] in counts]
            run.scores = list({(row["start"], row["truth"]): row for row in rows}.values())
            run.truth_counts, run.is_complete = run.truth_counts | counts, True
            has_changed |= archive.write_record(run)
    return has_changed


def build_scorecard(runs: list[Run]) -> pd.DataFrame:
    """Return a table of `COLUMNS`, with a row for each forecast, lead and kind of truth."""
    rows = pd.DataFrame([row for run in runs for row in run.scores], columns=COLUMNS)
    return rows.sort_values(["start", "lead", "truth"])


def pool_recent_scores(runs: list[Run]) -> pd.DataFrame:
    """Pool the squared errors of the last `RECENT_DAYS` by `GROUP_COLUMNS` and lead.

    Returns:
        Those columns, `rmse` and `persistence_rmse` (m for tracks, else m/s), the number of
        `forecasts`, and the `last_start` among them.
    """
    recent = [run for run in runs if run.start > runs[-1].start - timedelta(RECENT_DAYS)]
    errors = ["rmse", "persistence_rmse"]
    rows = build_scorecard(recent).dropna(subset=errors)
    rows[errors] = (rows[errors] ** 2).mul(rows["samples"], axis="index")
    groups = rows.groupby([*GROUP_COLUMNS, "lead"])
    pooled = groups[errors].sum().div(groups["samples"].sum(), axis="index") ** 0.5
    return pooled.assign(forecasts=groups.size(), last_start=groups["start"].max()).reset_index()


def _score_earlier_forecasts(
    archive: Archive, runs: list[Run], valid: Run, truth: xr.Dataset
) -> list[dict[str, Any]]:
    rows = []
    for run in runs:
        is_in_range = 0 < (valid.start - run.start).days <= MAX_DAYS
        if run.caught_up or not (
            is_in_range and archive.get_path(run.start, FORECAST_FILE).exists()
        ):
            continue
        try:
            if run.bbox != valid.bbox:
                raise GeoDinoError(f"Its bbox was {run.bbox}.")
            rows += _score_forecast(archive, run, truth, valid.start)
        except GeoDinoError as error:
            logger.warning(
                "The forecast of %s is not scored on %s. %s", run.start, valid.start, error
            )
    return rows


def _score_forecast(
    archive: Archive, run: Run, truth: xr.Dataset, day: date
) -> list[dict[str, Any]]:
    lead = (day - run.start).days
    with open_forecast(archive.get_path(run.start, FORECAST_FILE)) as forecast:
        if lead >= forecast.sizes["time"]:
            return []
        mean = _load_ensemble_mean(forecast, lead)
    table = build_score_table(verify_forecast(mean, _add_start_map(truth, archive, run)))
    table = table[table["lead"] == lead].assign(
        start=str(run.start), valid=str(day), model_hash=forecast.model_hash, bbox=run.bbox
    )
    return [dict(zip(COLUMNS, row, strict=True)) for row in table[COLUMNS].itertuples(index=False)]


def _load_ensemble_mean(forecast: xr.Dataset, lead: int) -> xr.Dataset:
    """Read only what `SCORES` need: the mean at lead 0, at `lead` and, for points, a day later."""
    leads = [index for index in (0, lead, lead + 1) if index < forecast.sizes["time"]]
    subset = forecast[list(get_variable_set(forecast).forecast)].isel(time=leads)
    mean = (
        subset.mean("member", skipna=False, keep_attrs=True) if "member" in subset.dims else subset
    )
    mean = mean.load().reindex(time=forecast.time)
    return mean.assign_coords(forecast_period=forecast.forecast_period).load()


def _add_start_map(truth: xr.Dataset, archive: Archive, run: Run) -> xr.Dataset:
    """Prepend the map that `run` started from, for persistence. Without it, lead 0 is held."""
    names = [name for name in detect_variable_set(truth).observed if name in truth]
    if not names:
        return truth.drop_dims(["time", "latitude", "longitude"])
    path = archive.get_observations_path(run.start)
    if not (run.has_complete_map and path.exists()):
        return truth
    with open_observations(path) as archived:
        if not set(names) <= set(archived):
            return truth
        held = archived[names].sel(time=[pd.Timestamp(run.start)]).reset_coords(drop=True).load()
    held = held.reindex(latitude=truth.latitude, longitude=truth.longitude)
    maps = xr.concat([held, truth[names].reset_coords(drop=True)], "time")
    return truth.drop_dims("time").assign(maps)
