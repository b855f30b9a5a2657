"""Partial sums of the probabilistic scores: CRPS, spread, Brier score and reliability."""

import numpy as np
from scipy.special import erf

PROBABILITY_BIN_COUNT = 10


def accumulate_distribution_sums(
    members: np.ndarray, std: np.ndarray | None, truth: np.ndarray, weight: np.ndarray
) -> dict[str, float]:
    """Sum the CRPS and the variance of a forecast distribution.

    The distribution is the ensemble if it has two or more members, else a Gaussian with `std`.
    Without either, the CRPS is the absolute error, and there is no variance.

    Args:
        members: (member, component, sample), in m or m/s. NaN counts as zero.
        std: (component, sample), or None. NaN counts as zero.
        truth: (component, sample), finite.
        weight: (sample,), the relative area of each sample.

    Returns:
        The weighted sums `crps` (the mean over components) and `variance` (their sum), with
        `variance_weight`.
    """
    members, member_count = np.nan_to_num(members), len(members)
    crps = np.abs(members - truth).mean(axis=0)
    if member_count > 1:
        # The fair form (Ferro, 2014) subtracts half the mean distance between distinct members.
        ranks = 2 * np.arange(member_count) - member_count + 1
        distances = np.tensordot(ranks, np.sort(members, axis=0), axes=1)
        crps -= distances / (member_count * (member_count - 1))
        # The mean of M members has the expected squared error (M + 1) / M times their variance.
        variance = members.var(axis=0, ddof=1) * (member_count + 1) / member_count
    elif std is not None:
        variance = np.maximum(np.nan_to_num(std) ** 2, np.finfo("float32").tiny)
        crps = _compute_gaussian_crps(crps, np.sqrt(variance))
    else:
        return {"crps": weight @ crps.mean(axis=0)}
    return {
        "crps": weight @ crps.mean(axis=0),
        "variance": weight @ variance.sum(axis=0),
        "variance_weight": weight.sum(),
    }


def accumulate_brier_sums(
    probability: np.ndarray, occurred: np.ndarray, persisted: np.ndarray, weight: np.ndarray
) -> dict[str, float]:
    """Sum the squared errors of an event's probability, and of yes/no persistence.

    Args:
        probability: (sample,), in [0, 1].
        occurred: (sample,), whether the event occurred.
        persisted: (sample,), whether it occurs in the reference forecast.
        weight: (sample,), the relative area of each sample.
    """
    return {
        "brier": weight @ (probability - occurred) ** 2,
        "persistence_brier": weight @ (persisted != occurred),
    }


def accumulate_reliability_sums(
    probability: np.ndarray, occurred: np.ndarray, weight: np.ndarray
) -> dict[float, dict[str, float]]:
    """Return the sums of a reliability diagram, by the centre of each bin of `probability`."""
    bins = np.minimum(probability * PROBABILITY_BIN_COUNT, PROBABILITY_BIN_COUNT - 1).astype(int)
    terms = {"bin_weight": 1, "bin_probability": probability, "bin_events": occurred}
    sums = {
        name: np.bincount(bins, weight * term, PROBABILITY_BIN_COUNT)
        for name, term in terms.items()
    }
    return {
        (index + 0.5) / PROBABILITY_BIN_COUNT: {name: sums[name][index] for name in sums}
        for index in range(PROBABILITY_BIN_COUNT)
    }


def _compute_gaussian_crps(absolute_error: np.ndarray, std: np.ndarray) -> np.ndarray:
    """The closed form of Gneiting et al. (2005)."""
    z = absolute_error / (std * np.sqrt(2))
    return absolute_error * erf(z) + std * (np.sqrt(2) * np.exp(-(z**2)) - 1) / np.sqrt(np.pi)
