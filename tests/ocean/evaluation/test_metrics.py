import numpy as np
import pytest
import xarray as xr
from scores import continuous

from geodino.ocean.evaluation.metrics import accumulate_error_sums, compute_scores
from geodino.ocean.evaluation.spectra import (
    KM_PER_DEGREE,
    accumulate_spectral_sums,
    compute_spectral_scores,
)

rng = np.random.default_rng(0)
TRUTH, FORECAST, PERSISTED = rng.normal(size=(3, 2, 5000))
WEIGHT = rng.uniform(0.3, 1, 5000)
LATITUDE = np.arange(20, 40, 0.125)


def score_forecast(forecast, truth=TRUTH, std=None):
    return compute_scores(
        xr.Dataset(accumulate_error_sums(forecast, truth, PERSISTED[: len(truth)], WEIGHT, std))
    )


def score_with_library(metric, forecast, truth, weight=WEIGHT, **options):
    arrays = (xr.DataArray(values, dims="sample") for values in (forecast, truth))
    return float(metric(*arrays, weights=xr.DataArray(weight, dims="sample"), **options))


@pytest.mark.parametrize("name", ["mse", "rmse", "mae"])
def test_height_scores_match_scores_package(name):
    expected = score_with_library(getattr(continuous, name), FORECAST[0], TRUTH[0])
    assert score_forecast(FORECAST[:1], TRUTH[:1])[name] == pytest.approx(expected)


def test_vector_scores_match_scores_package():
    mse, persisted = (
        sum(map(score_with_library, [continuous.mse] * 2, f, TRUTH)) for f in (FORECAST, PERSISTED)
    )
    bearings = (np.degrees(np.arctan2(*flow)) for flow in (FORECAST, TRUTH))
    moving = WEIGHT * (np.hypot(*TRUTH) >= 0.05)
    result = score_forecast(FORECAST)
    assert result.rmse == pytest.approx(mse**0.5)
    assert result.skill == pytest.approx(1 - mse / persisted)
    assert result.rmse_ratio == pytest.approx((mse / persisted) ** 0.5)
    assert result.mae == pytest.approx(
        score_with_library(continuous.mae, np.hypot(*FORECAST - TRUTH), 0 * WEIGHT)
    )
    assert result.direction_error == pytest.approx(
        score_with_library(continuous.mae, *bearings, moving, is_angular=True)
    )


def test_scaled_flow_changes_energy_but_not_direction():
    result = score_forecast(TRUTH / 2)
    assert result.energy_ratio == pytest.approx(0.25)
    assert result.extreme_speed_ratio == pytest.approx(0.5)
    assert result.direction_error == pytest.approx(0, abs=1e-9)


def test_scores_treat_missing_forecast_as_zero():
    result = score_forecast(np.where(np.arange(5000) % 2, TRUTH, np.nan))
    assert result.coverage == pytest.approx(0.5, abs=0.02)
    assert result.mse == pytest.approx(1, rel=0.05)


def test_terciles_detect_conditionally_miscalibrated_std():
    std = np.broadcast_to(np.linspace(0.5, 1.5, 5000), TRUTH.shape)
    calibrated, miscalibrated = (
        score_forecast(TRUTH + std * FORECAST, std=std),
        score_forecast(TRUTH + FORECAST, std=std),
    )
    for name in ("within_std", "within_std_smallest", "within_std_middle", "within_std_largest"):
        assert calibrated[name] == pytest.approx(0.683, abs=0.025)
    assert miscalibrated.within_std_smallest < 0.55 < 0.78 < miscalibrated.within_std_largest


def compute_spectra(members, truth):
    rows = dict(sorted(accumulate_spectral_sums(members, truth, LATITUDE).items()))
    sums = {
        name: ("wavelength_km", [row[name] for row in rows.values()]) for name in rows[max(rows)]
    }
    return compute_spectral_scores(xr.Dataset(sums, {"wavelength_km": list(rows)}))


def test_spectrum_peaks_at_wavelength_and_integrates_to_energy():
    phase = 2 * np.pi * LATITUDE[:, None] * KM_PER_DEGREE / 100 + np.arange(30)
    truth = np.stack([np.cos(phase), np.sin(phase)])
    truth[:, 70, :10] = np.nan
    spectrum = compute_spectra(truth[None], truth).true_spectrum
    assert spectrum.idxmax() == pytest.approx(100, rel=0.02)
    assert spectrum.sum() / spectrum.wavelength_km.max() == pytest.approx(0.5, rel=0.01)


def test_effective_resolution_equals_filter_cutoff():
    truth = rng.normal(size=(2, LATITUDE.size, 100))
    kept = np.fft.rfftfreq(LATITUDE.size, 0.125 * KM_PER_DEGREE)[:, None] < 1 / 120
    smooth = np.fft.irfft(np.fft.rfft(truth, axis=1) * kept, axis=1)
    assert compute_spectra(smooth[None], truth).effective_resolution_km == pytest.approx(
        120, rel=0.05
    )
    assert np.isnan(compute_spectra(0 * smooth[None], truth).effective_resolution_km)


def test_ensemble_spectrum_averages_member_spectra():
    truth = rng.normal(size=(2, LATITUDE.size, 10))
    result = compute_spectra(np.stack([truth, -truth]), truth)
    np.testing.assert_allclose(result.spectrum, result.true_spectrum)
    np.testing.assert_allclose(result.error_spectrum, result.true_spectrum)
