"""The scores. Each is a ratio of sums, so start dates pool and resample by addition."""

import numpy as np
import xarray as xr

MIN_DIRECTION_SPEED = 0.05  # m/s; below it the true direction is mostly noise
RANDOM_DIRECTION_ERROR = 90  # degrees; the expected error of a uniformly random direction
EXTREME_PERCENTILE = 99.9
MIN_DAILY_SAMPLES = 10  # of the normalised RMSE score, as in the 2021a SSH mapping challenge
TERCILES = ("smallest", "middle", "largest")

# Long name and units, where `{}` is the unit of the scored quantity.
DESCRIPTIONS = {
    "mse": ("mean squared length of the error", "({})2"),
    "rmse": ("root mean squared length of the error", "{}"),
    "mae": ("mean length of the error", "{}"),
    "persistence_rmse": ("RMSE of persistence", "{}"),
    "rmse_ratio": ("RMSE over that of persistence", "1"),
    "skill": ("one minus MSE over that of persistence", "1"),
    "direction_error": ("mean angle between forecast and true current", "degree"),
    "energy_ratio": ("kinetic energy over that of the truth", "1"),
    "extreme_speed_ratio": ("99.9th percentile of speed over that of the truth", "1"),
    "within_std": ("fraction of component errors within one std", "1"),
    **{
        f"within_std_{tercile}": (f"within_std in the tercile with the {tercile} std", "1")
        for tercile in TERCILES
    },
    "normalised_rmse_score": ("daily mean of one minus RMSE over the RMS of the truth", "1"),
    "crps": ("continuous ranked probability score, mean over components", "{}"),
    "persistence_crps": ("CRPS of persistence", "{}"),
    "spread_error_ratio": ("root mean variance of the forecast over its RMSE", "1"),
    "brier_score": ("Brier score of the speed exceeding the threshold", "1"),
    "persistence_brier_score": ("Brier score of yes/no persistence", "1"),
    "brier_ratio": ("Brier score over that of yes/no persistence", "1"),
    "forecast_probability": ("mean exceedance probability in the bin", "1"),
    "observed_frequency": ("frequency of exceedance in the bin", "1"),
    "bin_fraction": ("fraction of the scored area in the bin", "1"),
    "separation_km": ("mean distance between simulated and observed drifters", "km"),
    "persistence_separation_km": ("mean separation with the start map held fixed", "km"),
    "separation_ratio": ("mean separation over that of persistence", "1"),
    "trajectory_count": ("number of drifter trajectories scored", "1"),
    "coverage": ("fraction of the observed area that has a forecast", "1"),
    "samples": ("number of cells or points scored", "1"),
}


def accumulate_error_sums(
    forecast: np.ndarray,
    truth: np.ndarray,
    persistence: np.ndarray,
    weight: np.ndarray,
    std: np.ndarray | None = None,
) -> dict[str, float]:
    """Compute the partial sums of one comparison.

    Args:
        forecast: (component, sample), in m or m/s. NaN counts as a forecast of zero, so that no
            method gains by omitting a sample.
        truth: (component, sample), finite. One component is a height, and two are a velocity.
        persistence: The reference forecast, with the shape of `truth`, finite.
        weight: (sample,), the relative area of each sample.
        std: The predicted standard deviation of the error, with the shape of `truth`.

    Returns:
        The sums by name, for `compute_scores`.
    """
    covered = np.isfinite(forecast).all(axis=0)
    forecast = np.where(covered, forecast, 0)
    squared_error = ((forecast - truth) ** 2).sum(axis=0)
    sums = {
        "samples": weight.size,
        "weight": weight.sum(),
        "covered": weight[covered].sum(),
        "observed": weight.sum(),
        "squared_error": weight @ squared_error,
        "absolute_error": weight @ np.sqrt(squared_error),
        "persistence_squared_error": weight @ ((persistence - truth) ** 2).sum(axis=0),
        "persistence_crps": weight @ np.abs(persistence - truth).mean(axis=0),
    }
    true_square = weight @ (truth**2).sum(axis=0)
    is_scored_day = weight.size >= MIN_DAILY_SAMPLES and true_square > 0
    sums["days"] = int(is_scored_day)
    sums["daily_score"] = 1 - (sums["squared_error"] / true_square) ** 0.5 if is_scored_day else 0
    if len(truth) == 2:
        sums |= _accumulate_flow_sums(
            forecast[0] + 1j * forecast[1], truth[0] + 1j * truth[1], weight
        )
    if std is not None:
        sums |= _accumulate_calibration_sums(np.abs(forecast - truth), std)
    return sums


def compute_scores(sums: xr.Dataset) -> xr.Dataset:
    """Convert pooled partial sums to the scores in `DESCRIPTIONS` that they determine.

    Args:
        sums: The partial sums as variables, on any dimensions.

    Returns:
        The scores on the same dimensions; NaN where a denominator is zero.
    """

    def divide_sums(numerator: str, denominator: str) -> xr.DataArray:
        return sums[numerator] / sums[denominator].where(sums[denominator] > 0)

    relative_mse = divide_sums("squared_error", "persistence_squared_error")
    result: dict[str, xr.DataArray] = {
        "mse": divide_sums("squared_error", "weight"),
        "rmse": divide_sums("squared_error", "weight") ** 0.5,
        "mae": divide_sums("absolute_error", "weight"),
        "persistence_rmse": divide_sums("persistence_squared_error", "weight") ** 0.5,
        "rmse_ratio": relative_mse**0.5,
        "skill": 1 - relative_mse,
    }
    quotients = {
        "direction_error": ("angle", "direction_weight"),
        "energy_ratio": ("energy", "true_energy"),
        "extreme_speed_ratio": ("extreme_speed", "true_extreme_speed"),
        "within_std": ("within", "errors"),
        **{f"within_std_{name}": (f"within_{name}", f"errors_{name}") for name in TERCILES},
        "normalised_rmse_score": ("daily_score", "days"),
        "crps": ("crps", "weight"),
        "persistence_crps": ("persistence_crps", "weight"),
        "brier_score": ("brier", "weight"),
        "persistence_brier_score": ("persistence_brier", "weight"),
        "brier_ratio": ("brier", "persistence_brier"),
        "forecast_probability": ("bin_probability", "bin_weight"),
        "observed_frequency": ("bin_events", "bin_weight"),
        "bin_fraction": ("bin_weight", "weight"),
        "separation_km": ("separation", "trajectories"),
        "persistence_separation_km": ("persistence_separation", "trajectories"),
        "separation_ratio": ("separation", "persistence_separation"),
        "coverage": ("covered", "observed"),
    }
    result |= {name: divide_sums(*terms) for name, terms in quotients.items() if terms[0] in sums}
    if "variance" in sums:
        mse = result["mse"].where(result["mse"] > 0)
        result["spread_error_ratio"] = (divide_sums("variance", "variance_weight") / mse) ** 0.5
    if "trajectories" in sums:
        result["trajectory_count"] = sums.trajectories.astype("int64")
    return xr.Dataset(result).assign(samples=sums.samples.astype("int64"))


def add_score_attributes(scores: xr.Dataset, units: str) -> xr.Dataset:
    """Return `scores` with long names and units, given the `units` of the scored quantity."""
    return scores.assign(
        {
            name: scores[name].assign_attrs(long_name=long_name, units=pattern.format(units))
            for name, (long_name, pattern) in DESCRIPTIONS.items()
            if name in scores
        }
    )


def _accumulate_flow_sums(
    flow: np.ndarray, true_flow: np.ndarray, weight: np.ndarray
) -> dict[str, float]:
    """`flow` and `true_flow` are complex velocities: east + i north."""
    speed, true_speed = np.abs(flow), np.abs(true_flow)
    direction_weight = weight * (true_speed >= MIN_DIRECTION_SPEED)
    angle = np.abs(np.angle(flow * true_flow.conj(), deg=True))
    return {
        "direction_weight": direction_weight.sum(),
        "angle": direction_weight @ np.where(speed > 0, angle, RANDOM_DIRECTION_ERROR),
        "energy": weight @ speed**2,
        "true_energy": weight @ true_speed**2,
        "extreme_speed": np.percentile(speed, EXTREME_PERCENTILE),
        "true_extreme_speed": np.percentile(true_speed, EXTREME_PERCENTILE),
    }


def _accumulate_calibration_sums(error: np.ndarray, std: np.ndarray) -> dict[str, float]:
    within = (error <= std)[:, np.argsort((std**2).sum(axis=0))]
    sums: dict[str, float] = {"within": float(within.sum()), "errors": within.size}
    for name, part in zip(TERCILES, np.array_split(within, len(TERCILES), axis=1), strict=True):
        sums |= {f"within_{name}": float(part.sum()), f"errors_{name}": part.size}
    return sums
