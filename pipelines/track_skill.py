"""Score Geo-DINO and optimal interpolation on later altimeter tracks, from past tracks only."""

from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
import xarray as xr
from scipy.optimize import minimize

from geodino.geo.variables import HISTORY_DAYS
from geodino.ingest import intersect_with_coverage, open_observations
from geodino.ocean.baselines.optimal_interpolation import OptimalInterpolation
from geodino.ocean.evaluation.cases import HindcastDataset
from geodino.ocean.evaluation.sweep import run_sweep
from geodino.ocean.evaluation.tables import describe_scored_dates
from geodino.ocean.evaluation.truth import match_forecast_to_truth
from geodino.ocean.inference.registry import load_forecaster

DAYS = 7
TUNING_STRIDE_DAYS = 9  # out of step with the ten-day repeat of the reference orbit
TUNING_TRIALS = 45


def tune_interpolation(dataset: HindcastDataset, first_start: pd.Timestamp) -> OptimalInterpolation:
    """Fit the scales and noise with the least error at leads 1 to 7, all before `first_start`."""
    starts = dataset.select_start_dates(
        dataset.dates[0] + pd.Timedelta(days=HISTORY_DAYS - 1),
        first_start - pd.Timedelta(days=DAYS + 1),
        TUNING_STRIDE_DAYS,
    )
    cases = [
        (case.window, xr.concat([t for lead, t in case.truths.items() if lead], "obs"))
        for case in dataset.read_cases(starts)
    ]

    def compute_rmse(logarithms: np.ndarray) -> float:
        baseline = OptimalInterpolation(*np.exp(logarithms).round(3).tolist())
        errors = [
            match_forecast_to_truth(baseline.forecast_heights(past, DAYS + 1), truth) - truth
            for past, truth in cases
        ]
        value = float((xr.concat(errors, "obs").to_dataarray() ** 2).mean()) ** 0.5
        print(f"{100 * value:.3f} cm: {baseline}", flush=True)
        return value

    options = {"maxfev": TUNING_TRIALS, "initial_tr_radius": 0.3, "final_tr_radius": 0.02}
    best = minimize(
        compute_rmse, np.log(astuple(OptimalInterpolation())), method="COBYQA", options=options
    )
    return OptimalInterpolation(*np.exp(best.x).round(3).tolist())


def main(
    tracks: Annotated[Path, typer.Argument(help="Along-track sea level, over several months.")],
    first_start: Annotated[
        str, typer.Option(help="Scores start here, and tuning sees only earlier days.")
    ] = "2018-08-01",
    every: Annotated[int, typer.Option(help="Days between start dates.")] = 2,
    model: Annotated[Path | None, typer.Option(help="Weights, if not the bundled ones.")] = None,
    tune: Annotated[
        bool, typer.Option(help="Fit the interpolation's scales and noise anew.")
    ] = False,
) -> None:
    """Print each method's RMSE at leads 1 to 7, on the same points, each at its real time.

    Example: python pipelines/track_skill.py gulf_stream_tracks.nc --first-start 2018-08-01
    """
    observations = open_observations(tracks)
    baseline = OptimalInterpolation()
    if tune:
        dataset = HindcastDataset(observations, intersect_with_coverage(observations, None), DAYS)
        baseline = tune_interpolation(dataset, pd.Timestamp(first_start))
    methods = {"geodino": load_forecaster("geodino", model), "oi": baseline}
    result = run_sweep(
        observations, methods=methods, densities=1, start=first_start, every=every, days=DAYS
    )
    scores = result.isel(sampling=0, density=0).sel(lead=slice(1, None))
    table = (100 * scores.rmse).transpose("lead", ...).to_pandas().add_suffix(" RMSE (cm)")
    table["ratio"] = table.iloc[:, 0] / table.iloc[:, 1]
    table["geodino within one std"] = scores.within_std.sel(forecaster="geodino")
    table["points"] = scores.samples.sel(forecaster="geodino")
    print(baseline, describe_scored_dates(result), table.round(3).to_string(), sep="\n")
    print(f"Mean ratio: {table.ratio.mean():.3f}")


if __name__ == "__main__":
    typer.run(main)
