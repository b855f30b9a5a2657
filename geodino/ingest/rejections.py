"""Counts of the observations that the readers and the quality control reject, by reason."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geodino.geo.variables import HISTORY_DAYS, MAX_SURFACE_DEPTH

logger = logging.getLogger(__name__)

REASONS = {
    "flagged": "flagged as bad",
    "undrogued": "undrogued",
    "stranded": "stranded",
    "deep": f"below {MAX_SURFACE_DEPTH:g} m",
    "above_surface": "above the surface",
    "unlocated": "without a position or time",
    "no_mean_surface": "outside the mean surface",
    "outlier": "as outliers",
    "map_spike": "as spikes in maps",
    "biased_pass": "in biased passes",
    "inland": "inland",
}
DAILY_COUNTS_ATTRIBUTE = "rejections_by_day"


class RejectionCounter:
    """Counts rejected points by UTC day, so that a forecast reports only the days that it read."""

    def __init__(self) -> None:
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, reason: str, times: np.ndarray | pd.Series) -> None:
        """Count one point for each of `times`, under a key of `REASONS`."""
        days, counts = np.unique(np.asarray(times).astype("datetime64[D]"), return_counts=True)
        for day, count in zip(days, counts, strict=True):
            self.counts[str(day)][reason] += int(count)

    def update(self, attributes: Mapping[str, Any]) -> None:
        """Add the counts that `to_attributes` stored in a Dataset's attributes."""
        for day, counts in json.loads(attributes.get(DAILY_COUNTS_ATTRIBUTE, "{}")).items():
            self.counts[day].update(counts)

    def get_totals(self) -> Counter[str]:
        return sum(self.counts.values(), Counter())

    def to_attributes(self) -> dict[str, str]:
        return {DAILY_COUNTS_ATTRIBUTE: json.dumps(self.counts)} if self.counts else {}


def to_attributes(counts: Mapping[str, int]) -> dict[str, int]:
    """Name each non-zero count `rejected_<reason>`."""
    return {f"rejected_{reason}": int(counts[reason]) for reason in REASONS if counts.get(reason)}


def total_rejections(
    observations: xr.Dataset, start: pd.Timestamp, window_attributes: Iterable[Mapping[str, Any]]
) -> dict[str, int]:
    """Sum the rejections behind one forecast, and log them.

    Args:
        observations: Canonical observations, with the readers' counts in their attributes.
        start: The start day. The readers' counts of the `HISTORY_DAYS` up to it are included.
        window_attributes: The attributes of each screened window that the forecast read.

    Returns:
        The forecast's attributes: `rejected_count`, and each non-zero `rejected_<reason>`.
    """
    by_day = RejectionCounter()
    by_day.update(observations.attrs)
    days = pd.date_range(end=start, periods=HISTORY_DAYS).strftime("%Y-%m-%d")
    counts: Counter[str] = sum((by_day.counts[day] for day in days), Counter())
    screened: Counter[str] = Counter()
    for attributes in window_attributes:
        screened.update({reason: attributes.get(f"rejected_{reason}", 0) for reason in REASONS})
    if screened.total():
        logger.warning("Quality control rejected %s.", describe_rejections(to_attributes(screened)))
    counts += screened
    return {"rejected_count": int(counts.total()), **to_attributes(counts)}


def describe_rejections(attributes: Mapping[str, Any]) -> str:
    """Format `rejected_<reason>` attributes as "3 as outliers, 24 undrogued"; "" for none."""
    return ", ".join(
        f"{count:,} {label}"
        for reason, label in REASONS.items()
        if (count := attributes.get(f"rejected_{reason}"))
    )
