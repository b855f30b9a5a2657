import numpy as np
import pytest

from geodino.ingest import intersect_with_coverage, normalise, select
from geodino.ocean.baselines import optimal_interpolation
from geodino.ocean.baselines.optimal_interpolation import OptimalInterpolation
from geodino.ocean.evaluation.sweep import run_sweep


def test_patches_match_dense_solve(ocean, monkeypatch):
    monkeypatch.setattr(optimal_interpolation, "BIN_DEGREES", 1e-6)
    tracks = normalise(ocean.make_tracks(5, per_day=80))
    window = select(tracks, intersect_with_coverage(tracks, None), "2024-01-05")
    forecast = OptimalInterpolation(1.2, 0.8, 10, 0.5)(window, days=3)

    days = (window.obs_time - window.time[-1]).values / np.timedelta64(1, "D")
    positions = np.stack([days / 10, window.obs_latitude / 0.8, window.obs_longitude / 1.2], axis=1)
    row = forecast.adt.isel(time=3, latitude=39)
    targets = np.array([[0.3, float(row.latitude) / 0.8, x / 1.2] for x in row.longitude.values])

    def compute_covariance(points):
        return np.exp(-((points[:, None] - positions) ** 2).sum(axis=-1))

    heights = window.obs_adt.values
    weights = np.linalg.solve(
        compute_covariance(positions) + 0.25 * np.eye(len(days)), heights - heights.mean()
    )
    np.testing.assert_allclose(
        row, heights.mean() + compute_covariance(targets) @ weights, atol=1e-3
    )
    assert set(forecast) == {"adt", "ugos", "vgos"}


def test_error_falls_with_track_density(ocean):
    tracks = normalise(ocean.make_tracks(8))
    result = run_sweep(tracks, methods="oi", densities=[0.1, 1], start="2024-01-06", days=1)
    sparse, full = result.rmse.sel(lead=1).values.ravel()
    assert tracks.obs_adt.std() == pytest.approx(0.1, rel=0.1)
    assert full < 0.04 < sparse < 0.1
