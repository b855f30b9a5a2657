"""The scores of one model on a benchmark."""

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from geodino.fields.benchmark.datasets import Benchmark
from geodino.fields.metrics import Predictor, score_windows

_LONG_ROLLOUT_COUNT = 2
_SPIN_UP_FRACTION = 0.1  # of a long rollout, which its mean spectrum omits
_STABLE_AMPLITUDE = 2  # times the largest true value


def compute_enstrophy_spectrum(vorticity: Tensor) -> np.ndarray:
    """Return half the mean square of (..., y, x) in each wavenumber shell, from 1 to Nyquist."""
    size = vorticity.shape[-1]
    power = torch.fft.fft2(vorticity.reshape(-1, size, size), norm="forward").abs().square()
    wavenumbers = np.fft.fftfreq(size, 1 / size)
    shells = np.hypot(wavenumbers[:, None], wavenumbers).round().astype(int)
    return np.bincount(shells.ravel(), power.mean(0).flatten() / 2)[1 : size // 2 + 1]


def score_benchmark(predict: Predictor, benchmark: Benchmark) -> xr.Dataset:
    """Score a forecasting method on every test split.

    Args:
        predict: The method.
        benchmark: The data.

    Returns:
        Scores on (split, step). For the figures, also one last frame as `field` and, of a periodic
        scalar, the `spectrum`, each with its `true_` counterpart.
    """
    frames, split_scores = benchmark.frames, []
    for split in benchmark.test_splits:
        windows = frames.get_windows(split, benchmark.steps, max(benchmark.steps // 2, 1))
        scores, last_frames = score_windows(predict, frames, windows)
        split_scores.append(scores)
    result = xr.concat(split_scores, "split").assign_coords(split=list(benchmark.test_splits))
    truth = torch.stack([window[-1] for window in windows])
    for prefix, fields in (("", last_frames), ("true_", truth)):
        result[f"{prefix}field"] = ("variable", "row", "column"), fields[len(fields) // 2].numpy()
        if frames.spec.is_periodic_scalar:
            result[f"{prefix}spectrum"] = "wavenumber", compute_enstrophy_spectrum(fields)
    if benchmark.long_steps:
        result.update(_score_long_rollout(predict, benchmark))
    if "wavenumber" in result.dims:
        result["wavenumber"] = np.arange(result.sizes["wavenumber"]) + 1
    return result.assign_coords(variable=frames.variables)


def _score_long_rollout(predict: Predictor, benchmark: Benchmark) -> dict:
    splits = benchmark.frames.splits
    all_runs = [run for runs in splits.values() for run in runs]
    starts = torch.stack([run[:1] for run in splits["test"][:_LONG_ROLLOUT_COUNT]])
    forecast = predict(starts, benchmark.long_steps)
    bound = _STABLE_AMPLITUDE * max(run.abs().max() for run in all_runs)
    stationary = forecast[:, int(_SPIN_UP_FRACTION * benchmark.long_steps) :]
    true_spectra = [compute_enstrophy_spectrum(run) for run in all_runs]
    return {
        "stable_steps": int((forecast.abs().amax(dim=(0, 2, 3, 4)) < bound).cumprod(0).sum()),
        "mean_spectrum": ("wavenumber", compute_enstrophy_spectrum(stationary)),
        "true_mean_spectrum": ("wavenumber", np.mean(true_spectra, 0)),
    }
