"""Block bootstrap confidence intervals: forecasts from neighbouring dates are not independent."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

from geodino.ocean.evaluation.metrics import compute_scores

MIN_BLOCK_DAYS = 7  # errors stay correlated for about a week, however short the forecast
MIN_BLOCK_COUNT = 5
RESAMPLE_COUNT = 1000
QUANTILES = {"low": 0.025, "high": 0.975}
INTERVAL_SCORES = [
    "mse",
    "rmse",
    "mae",
    "rmse_ratio",
    "skill",
    "direction_error",
    "energy_ratio",
    "crps",
    "brier_score",
    "brier_ratio",
]


def assign_blocks(starts: pd.DatetimeIndex, max_lead: int) -> pd.Series:
    """Return the block index of each start date. Blocks are equal, and at least `max_lead` days."""
    elapsed_days = (starts - starts[0]).days
    span_days = elapsed_days[-1] + 1
    block_count = max(span_days // max(max_lead, MIN_BLOCK_DAYS), 1)
    return pd.Series(elapsed_days * block_count // span_days, index=starts)


def compute_intervals(blocks: xr.Dataset, seed: int = 0) -> xr.Dataset:
    """Compute 95 % intervals by resampling blocks of start dates.

    Args:
        blocks: Partial sums on `block` and `lead`, with the number of start dates in `starts`.
        seed: The seed of the resampling, at least 0.

    Returns:
        `<score>_low` and `<score>_high`, NaN at leads with fewer than `MIN_BLOCK_COUNT` blocks,
        and the counts `starts` and `blocks`.
    """
    blocks = blocks.drop_dims(["wavelength_km", "probability_bin"], errors="ignore")
    size = blocks.sizes["block"]
    draws = np.random.default_rng(seed).multinomial(size, [1 / size] * size, RESAMPLE_COUNT)
    draw_counts = xr.DataArray(draws.astype(float), dims=("resample", "block"))
    resampled = compute_scores(blocks.map(xr.dot, args=[draw_counts], dim="block"))
    resampled = resampled[[name for name in INTERVAL_SCORES if name in resampled]]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # lead 0 has no ratios
        bounds = resampled.quantile(list(QUANTILES.values()), "resample")
    block_count = (blocks.starts > 0).sum("block")
    return xr.Dataset(
        {
            f"{name}_{side}": score.sel(quantile=quantile, drop=True)
            for name, score in bounds.where(block_count >= MIN_BLOCK_COUNT).items()
            for side, quantile in QUANTILES.items()
        }
    ).assign(
        starts=blocks.starts.sum("block").assign_attrs(long_name="number of start dates"),
        blocks=block_count.assign_attrs(long_name="number of independent blocks of start dates"),
    )
