"""Kinetic energy by wavelength, and the effective resolution that follows from it.

Spectra are Welch averages over half-overlapping segments of meridians that contain no land.
A grid's spacing in kilometres is constant along meridians, and no coast leaks into the result.
"""

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import periodogram

from geodino.geo.earth import METRES_PER_DEGREE

SEGMENT_KM = 600
MIN_SEGMENT_CELLS = 4
KM_PER_DEGREE = METRES_PER_DEGREE / 1e3
RESOLVED_ERROR_FRACTION = 0.5


def accumulate_spectral_sums(
    members: np.ndarray, truth: np.ndarray, latitude: np.ndarray
) -> dict[float, dict[str, float]]:
    """Sum the spectral densities of forecast, truth and error over segments.

    Args:
        members: (member, component, latitude, longitude), in m/s.
        truth: (component, latitude, longitude), in m/s; NaN on land.
        latitude: Evenly spaced, in degrees.

    Returns:
        The sums by wavelength in km; empty if no segment is free of NaN.
    """
    spacing_km = float(np.ptp(latitude)) / max(latitude.size - 1, 1) * KM_PER_DEGREE
    if spacing_km * latitude.size < SEGMENT_KM or latitude.size < MIN_SEGMENT_CELLS:
        return {}
    cell_count = max(round(SEGMENT_KM / spacing_km), MIN_SEGMENT_CELLS)
    is_complete = np.isfinite(_split_segments(truth, cell_count)).all(axis=(0, -1))
    if not is_complete.any():
        return {}
    observed = _split_segments(truth, cell_count)[:, is_complete]
    forecast = np.nan_to_num(_split_segments(members, cell_count)[:, :, is_complete])
    powers = {
        "power": _sum_energy_density(forecast, spacing_km).mean(axis=0),
        "true_power": _sum_energy_density(observed, spacing_km),
        "error_power": _sum_energy_density(forecast.mean(axis=0) - observed, spacing_km),
    }
    return {
        round(cell_count * spacing_km / mode, 1): {"segments": int(is_complete.sum())}
        | {name: power[mode] for name, power in powers.items()}
        for mode in range(1, (cell_count + 1) // 2)
    }


def compute_spectral_scores(sums: xr.Dataset) -> xr.Dataset:
    """Convert sums on ascending `wavelength_km` to spectra and the effective resolution in km."""
    segment_count = sums.segments.where(sums.segments > 0)
    spectra = {
        f"{prefix}spectrum": (sums[f"{prefix}power"] / segment_count).assign_attrs(
            long_name=f"kinetic energy spectrum of the {subject}", units="m2 s-2 km"
        )
        for prefix, subject in (("", "forecast"), ("true_", "truth"), ("error_", "error"))
    }
    resolution = xr.apply_ufunc(
        _find_resolved_wavelength,
        sums.wavelength_km,
        sums.error_power / sums.true_power.where(sums.true_power > 0),
        input_core_dims=[["wavelength_km"]] * 2,
        vectorize=True,
    )
    resolution.attrs = {"long_name": "shortest wavelength that is forecast", "units": "km"}
    return xr.Dataset(spectra).assign(effective_resolution_km=resolution)


def _split_segments(field: np.ndarray, cell_count: int) -> np.ndarray:
    """View (..., latitude, longitude) as (..., segment, longitude, cell)."""
    return sliding_window_view(field, cell_count, axis=-2)[..., :: cell_count // 2, :, :]


def _sum_energy_density(segments: np.ndarray, spacing_km: float) -> np.ndarray:
    """Reduce (..., component, segment, cell) to (..., mode), in m²/s² per cycle/km."""
    return periodogram(segments, 1 / spacing_km, "hann")[1].sum(axis=(-3, -2)) / 2


def _find_resolved_wavelength(wavelength_km: np.ndarray, error_fraction: np.ndarray) -> float:
    """Return the longest wavelength at which the error's energy reaches half of the truth's."""
    unresolved = np.flatnonzero(~(error_fraction < RESOLVED_ERROR_FRACTION))
    if not unresolved.size:
        return wavelength_km[0]
    if unresolved[-1] == wavelength_km.size - 1:
        return np.nan
    bracket = [unresolved[-1] + 1, unresolved[-1]]
    return np.interp(RESOLVED_ERROR_FRACTION, error_fraction[bracket], wavelength_km[bracket])
