"""Collects the partial sums of many comparisons, and converts them to one Dataset of scores."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from geodino.ocean.evaluation import DEFAULT_THRESHOLD
from geodino.ocean.evaluation.metrics import (
    accumulate_error_sums,
    add_score_attributes,
    compute_scores,
)
from geodino.ocean.evaluation.probabilistic import (
    accumulate_brier_sums,
    accumulate_distribution_sums,
    accumulate_reliability_sums,
)
from geodino.ocean.evaluation.spectra import accumulate_spectral_sums, compute_spectral_scores
from geodino.ocean.products.probability import compute_exceedance_probability

Key = tuple[Hashable, ...]


class ScoreAccumulator:
    """Partial sums, each stored under a key with one label for each of `dimensions`.

    Args:
        dimensions: The names of the labels in a key.
        threshold: The speed of the Brier score, in m/s.
        skip_missing: Exclude samples that have no forecast from the errors; otherwise they count
            as a forecast of zero. Either way they lower `coverage`.
    """

    def __init__(
        self, *dimensions: str, threshold: float = DEFAULT_THRESHOLD, skip_missing: bool = False
    ) -> None:
        self.dimensions, self.threshold, self.skip_missing = dimensions, threshold, skip_missing
        # One table for each tuple of additional dimensions, such as ("wavelength_km",).
        self.tables: dict[tuple[str, ...], dict[Key, Counter]] = defaultdict(dict)

    def add_sums(self, key: Key, sums: Mapping[str, float], **labels: float) -> None:
        """Add `sums` to those under `key`, and under `labels` on additional dimensions."""
        self.tables[tuple(labels)].setdefault((*key, *labels.values()), Counter()).update(sums)

    def add_comparison(
        self, key: Key, forecast: xr.Dataset, truth: xr.Dataset, persistence: xr.Dataset
    ) -> None:
        """Accumulate one comparison, at the samples where the truth and persistence are finite.

        An ensemble's errors are those of its mean. Its spectrum and probabilistic scores are
        those of its members.

        Args:
            key: One label for each of `dimensions`.
            forecast: The result of `match_forecast_to_truth`.
            truth: One height or two velocity components, on a map or on `obs`.
            persistence: The reference forecast, also matched to `truth`.
        """
        observed, reference = _stack_components(truth, truth), _stack_components(persistence, truth)
        scored = np.isfinite(observed + reference).all(axis=0)
        members = _stack_components(forecast, truth).reshape(len(truth), -1, *scored.shape)
        members = members.swapaxes(0, 1)
        mean, area = members.mean(axis=0), np.ones(scored.shape)
        if scored.ndim == 2:
            area *= np.cos(np.radians(truth.latitude.values))[:, None]
        if self.skip_missing:
            is_missing = np.isfinite(observed).all(axis=0) & np.isnan(mean).any(axis=0)
            self.add_sums(key, {"observed": area[is_missing].sum()})
            scored &= ~is_missing
        if not scored.any():
            return
        if scored.ndim == 2:
            masked = np.where(scored, observed, np.nan)
            spectra = accumulate_spectral_sums(members, masked, truth.latitude.values)
            for wavelength_km, sums in spectra.items():
                self.add_sums(key, sums, wavelength_km=wavelength_km)
        has_std = len(forecast) > len(truth)
        std = _stack_components(forecast, truth, "_std")[:, scored] if has_std else None
        observed, reference, weight = observed[:, scored], reference[:, scored], area[scored]
        self.add_sums(key, accumulate_error_sums(mean[:, scored], observed, reference, weight, std))
        self.add_sums(
            key, accumulate_distribution_sums(members[..., scored], std, observed, weight)
        )
        if len(truth) == 2:
            dims = next(iter(truth.values())).dims
            probability = compute_exceedance_probability(forecast, self.threshold).transpose(*dims)
            self._add_exceedance(key, probability.values[scored], observed, reference, weight)

    def _add_exceedance(
        self,
        key: Key,
        probability: np.ndarray,
        truth: np.ndarray,
        persistence: np.ndarray,
        weight: np.ndarray,
    ) -> None:
        probability = np.nan_to_num(probability).astype(float)
        occurred, persisted = (np.hypot(*flow) > self.threshold for flow in (truth, persistence))
        self.add_sums(key, accumulate_brier_sums(probability, occurred, persisted, weight))
        for centre, sums in accumulate_reliability_sums(probability, occurred, weight).items():
            self.add_sums(key, sums, probability_bin=centre)

    def to_dataset(self) -> xr.Dataset:
        """Return every partial sum on `dimensions`, with zero where nothing was added."""
        tables = [
            pd.DataFrame(
                list(rows.values()),
                pd.MultiIndex.from_tuples(list(rows), names=self.dimensions + additional),
            ).to_xarray()
            for additional, rows in self.tables.items()
        ]
        return xr.merge(tables, join="outer").fillna(0)


def compute_all_scores(sums: xr.Dataset, source: str) -> xr.Dataset:
    """Convert partial sums to scores with long names and units.

    Args:
        sums: The sum of one or more results of `ScoreAccumulator.to_dataset`, with a `lead`.
        source: The kind of truth: "maps", "tracks" or "drifters".

    Returns:
        The scores on the dimensions of `sums`, with `source` as the coordinate `truth`.
    """
    result = add_score_attributes(compute_scores(sums), "m" if source == "tracks" else "m s-1")
    if "power" in sums:
        result = result.assign(compute_spectral_scores(sums))
    lead = result.lead.assign_attrs(long_name="lead time in days")
    return result.assign_coords(lead=lead, truth=source)


def _stack_components(values: xr.Dataset, truth: xr.Dataset, suffix: str = "") -> np.ndarray:
    """Return (component, [member,] latitude, longitude) or (component, [member,] obs)."""
    arrays = [
        values[f"{name}{suffix}"].variable.transpose(..., *truth[name].dims) for name in truth
    ]
    return np.stack(arrays, dtype="float64")
