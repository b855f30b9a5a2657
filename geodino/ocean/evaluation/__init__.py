"""Scoring forecasts: metrics, hindcasts, the sparsity sweep and verification."""

DEFAULT_THRESHOLD = 0.5  # m/s; the speed of exceedance probabilities and of the Brier score
