import numpy as np
import pytest
import xarray as xr
from scipy.stats import norm
from scores import continuous, probability

from geodino.ocean.evaluation.accumulator import ScoreAccumulator, compute_all_scores

rng = np.random.default_rng(0)
NAMES = ["ugos", "vgos"]


def draw_flow(scale, size=(20, 15), **sizes):
    coords = {"latitude": np.linspace(10, 70, size[0]), "longitude": np.arange(size[1])}
    shape = (*sizes.values(), *size)
    return xr.Dataset({n: ((*sizes, *coords), rng.normal(0, scale, shape)) for n in NAMES}, coords)


def score_forecasts(*comparisons):
    accumulator = ScoreAccumulator("lead")
    for comparison in comparisons:
        accumulator.add_comparison((1,), *comparison)
    return compute_all_scores(accumulator.to_dataset(), "maps").sel(lead=1)


def compute_speed(flow):
    return np.hypot(flow.ugos, flow.vgos)


TRUTH, PERSISTENCE = draw_flow(0.4), draw_flow(0.4)
AREA = np.cos(np.radians(TRUTH.latitude))


@pytest.mark.parametrize("member_count", [2, 9])
def test_ensemble_scores_match_scores_package(member_count):
    members = TRUTH + draw_flow(0.2) + draw_flow(0.2, member=member_count)
    result = score_forecasts((members, TRUTH, PERSISTENCE))
    crps = probability.crps_for_ensemble(members, TRUTH, "member", method="fair", weights=AREA)
    brier = probability.brier_score_for_ensemble(
        compute_speed(members),
        compute_speed(TRUTH),
        "member",
        0.5,
        weights=AREA,
        fair_correction=False,
    )
    events = [(compute_speed(flow) > 0.5).astype(float) for flow in (PERSISTENCE, TRUTH)]
    assert result.crps == pytest.approx(crps.to_dataarray().mean().item())
    assert result.brier_score == pytest.approx(brier.item(), rel=1e-6)
    assert result.persistence_brier_score == pytest.approx(
        probability.brier_score(*events, weights=AREA).item()
    )


def test_gaussian_crps_matches_scores_package():
    mean, std = (TRUTH + draw_flow(0.2)).ugos, abs(draw_flow(0.1).ugos) + 0.1
    levels = np.linspace(-4, 4, 801)
    cdf = xr.apply_ufunc(norm.cdf, xr.DataArray(levels, {"threshold": levels}), mean, std)
    expected = probability.crps_cdf(cdf, TRUTH.ugos, weights=AREA).total
    forecast = xr.Dataset({"ugos": mean, "vgos": mean, "ugos_std": std, "vgos_std": std})
    result = score_forecasts((forecast, TRUTH.assign(vgos=TRUTH.ugos), PERSISTENCE))
    assert result.crps == pytest.approx(expected.item(), rel=1e-3)


def test_deterministic_crps_is_absolute_error():
    result = score_forecasts((PERSISTENCE, TRUTH, PERSISTENCE))
    expected = continuous.mae(PERSISTENCE, TRUTH, weights=AREA).to_dataarray().mean().item()
    assert [result.crps, result.persistence_crps] == pytest.approx([expected] * 2)
    assert result.brier_ratio == pytest.approx(1)


@pytest.mark.parametrize("member_count", [0, 3])
@pytest.mark.parametrize("inflation", [1, 2])
def test_spread_error_ratio_measures_inflation(member_count, inflation):
    size, std = (100, 100), 0.2 * inflation
    mean = draw_flow(0.4, size)
    forecast = mean.assign({f"{name}_std": xr.full_like(mean.ugos, std) for name in NAMES})
    squared_ratio = inflation**2
    if member_count:
        forecast = mean + draw_flow(std, size, member=member_count)
        squared_ratio *= (member_count + 1) / (member_count + inflation**2)
    result = score_forecasts((forecast, mean + draw_flow(0.2, size), mean))
    assert result.spread_error_ratio == pytest.approx(squared_ratio**0.5, rel=0.03)
    if not member_count:
        miscalibration = abs(result.observed_frequency - result.forecast_probability).max()
        assert (miscalibration < 0.06) == (inflation == 1)
        assert result.bin_fraction.sum() == pytest.approx(1)


def test_normalised_rmse_score_averages_days_with_ten_samples():
    few = TRUTH.isel(latitude=slice(3), longitude=slice(3))
    days = [(0.5 * TRUTH, TRUTH, TRUTH), (9 * TRUTH, 10 * TRUTH, TRUTH), (-few, few, few)]
    assert score_forecasts(*days).normalised_rmse_score == pytest.approx((0.5 + 0.9) / 2)
